"""Every block in the manual that is marked `example` runs."""

import re
import shutil
import sys

import pytest

from tests.support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(
        re.findall(r"^```(\w+) example\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1
    )
]


def test_both_kinds_of_example_are_found():
    assert {example.values[0] for example in EXAMPLES} == {"python", "sh"}


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
@pytest.mark.parametrize(
    "routed", ["direct", pytest.param("daemon", marks=pytest.mark.slow)], indirect=True
)
def test_example_runs(routed, language, code):
    if "socat" in code and not shutil.which("socat"):
        pytest.skip("needs socat")
    shell = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
    routed.spawn(*shell, "-c", code).finish(code=0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
