"""The scripts that the first release installed in Pi and OpenCode."""

import pytest

from tests.released import archive, scenes


@pytest.mark.parametrize("harness", ["pi", "opencode"])
def test_doctor_finds_a_script_that_reports_no_state_and_set_up_renews_it(world, harness):
    def advice():
        findings = world.run("doctor", "--json", code=None).json
        return [each["detail"] for each in findings if each["fix"] == f"parley setup {harness}"]

    scenes.only_own_programs(world)
    archive.unpack(world, "v1", "setup")
    [script] = world.home.glob(f"**/{'extensions' if harness == 'pi' else 'plugins'}/parley.js")
    assert str(script) in advice()[0]
    world.run("setup", harness, "--yes")
    assert not advice() and 'type: "state"' in script.read_text()
