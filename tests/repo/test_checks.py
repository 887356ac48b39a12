import pytest

from parley_client.errors import ParleyError
from parley_client.repo.checks import Checks
from parley_client.repo.commands import Command


@pytest.fixture
def checks(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED_TOKEN", "passed")
    monkeypatch.setenv("OTHER_TOKEN", "other")
    (tmp_path / "tree/pkg").mkdir(parents=True)
    (tmp_path / "tree/pkg/a.txt").touch()
    return Checks(tmp_path / "tree", 30, tmp_path / "records", pass_variables=["PASSED_TOKEN"])


async def verify(checks, command):
    await checks.verify([command], checkout=checks.directory, setup_option="")
    return checks.ran[-1]


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        (Command("cd pkg && CI=1 printenv CI && ls"), b"1\na.txt\n"),
        (Command("ls *.txt", "pkg"), b"a.txt\n"),
        (Command("printenv NODE_OPTIONS", variables={"NODE_OPTIONS": "$x"}), b"$x\n"),
        (Command("cd pkg\nls"), b"a.txt\n"),
        ("echo pkg/*.txt", b"pkg/*.txt\n"),
    ],
)
async def test_only_a_persons_command_gets_a_shell(checks, command, printed):
    check = await verify(checks, command)
    assert (check.done.code, check.done.stdout) == (0, printed)


async def test_bare_text_may_not_use_shell_syntax(checks):
    with pytest.raises(ParleyError, match="shell syntax"):
        await verify(checks, "true && true")


async def test_a_later_line_does_not_hide_a_failure(checks):
    check = await verify(checks, Command("false\ntrue", "pkg"))
    assert check.failure.endswith("in pkg exited with 1")


@pytest.mark.parametrize(
    "command", [Command("no-such-program"), Command("A=1 no-such-program"), Command("ls", "gone")]
)
async def test_one_that_cannot_start_says_so(checks, command):
    assert not (await verify(checks, command)).started


async def test_a_check_gets_the_passed_variables_and_names_the_removed(checks):
    check = await verify(checks, Command('echo "$PASSED_TOKEN,$OTHER_TOKEN"'))
    assert check.done.stdout == b"passed,\n"
    assert "OTHER_TOKEN" in check.removed
    assert "PASSED_TOKEN" not in check.removed


async def test_a_set_up_without_credentials_gets_no_passed_variable(checks):
    assert await checks.set_up([Command("printenv PASSED_TOKEN")], with_credentials=False)
    assert not await checks.set_up([Command("printenv OTHER_TOKEN")], with_credentials=True)
