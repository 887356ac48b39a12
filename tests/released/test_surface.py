"""What is public stays. surface.txt lists it, and surface.py looks at what there is now."""

import pytest

from tests.released import surface

BROKEN = (
    "This breaks the compatibility promise: what a release has made public is never removed, "
    "renamed or made stricter. Keep the old form working beside the new one."
)
NEW = (
    "This is public, but not in tests/released/surface.txt. To promise it from now on, run: "
    "python -m tests.released.surface"
)


@pytest.mark.parametrize("area", surface.AREAS)
def test_the_public_surface_is_the_listed_one(world, area):
    try:
        found = surface.observe(area, world)
    except (AssertionError, LookupError) as error:
        error.add_note(f"Something that worked in a release has failed. {BROKEN}")
        raise
    listed = surface.listed(area)
    if broken := surface.breaches(listed, found):
        pytest.fail("\n  ".join([BROKEN, *broken]), pytrace=False)
    if new := sorted(found - listed):
        pytest.fail("\n  ".join([NEW, *new]), pytrace=False)


def test_no_line_of_the_list_escapes_its_test():
    lines = surface.LIST.read_text().splitlines()
    assert lines == sorted(line for area in surface.AREAS for line in surface.listed(area))
