"""Who gets each role, with which model, and what the run says of that."""

import attrs
import pytest

from parley_client.agents import choice
from parley_client.board import settings
from parley_client.errors import ParleyError
from parley_client.harnesses.table import HARNESSES
from parley_client.repo.project_file import ProjectFile, Role
from parley_client.structuring import structure


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    def only(*programs, sandbox="a sandbox"):
        folder = tmp_path / "-".join(["bin", *programs])
        folder.mkdir(exist_ok=True)
        for program in programs:
            (folder / program).touch(0o755)
        monkeypatch.setenv("PATH", str(folder))
        for name in ("claude", "codex"):
            confinement = {True: sandbox, False: "tools that read"}.get
            monkeypatch.setattr(choice.named(name).one_shot, "confinement", confinement)

    only(*choice.NAMES)
    return only


def resolve(environ=None, worker=None, **given):
    return settings.resolve(given, environ or {}, ProjectFile({"worker": worker or Role()}))


def worker(chosen):
    return chosen.worker_agent, chosen.worker_model


def test_by_default_claude_reads_and_codex_works():
    cast = [(e["role"], e["agent"], e["model"], e["confinement"]) for e in settings.cast(resolve())]
    assert cast == [
        ("coordinator", "claude", "fable", "tools that read"),
        ("critic", "claude", "fable", "tools that read"),
        ("worker", "codex", "gpt-5.6-terra", "a sandbox"),
        ("reviewer", "claude", "fable", "tools that read"),
    ]


@pytest.mark.parametrize("name", ["claude", "Claude", "claude-code", "Claude Code", "CLAUDE_CODE"])
def test_a_name_as_people_write_it(name):
    assert worker(resolve(worker_agent=name)) == ("claude", "fable")


@pytest.mark.parametrize("name", ["", "gemini"])
def test_an_unknown_name_gets_the_known_ones(name):
    names = ", ".join(sorted(each.name for each in HARNESSES if each.module("one_shot")))
    with pytest.raises(ParleyError, match=f"`orch_agent` must .* {names}, not"):
        resolve(orch_agent=name)


def test_flag_then_variable_then_file():
    role, variable = Role("claude", "opus"), {"BUILD_IT_OUT_WORKER_MODEL": "haiku"}
    assert worker(resolve(worker=role)) == ("claude", "opus")
    assert worker(resolve(variable, role)) == ("claude", "haiku")
    assert worker(resolve(variable, role, worker_model="sonnet")) == ("claude", "sonnet")
    assert worker(resolve(worker=role, worker_agent="Claude")) == ("claude", "opus")
    assert worker(resolve(worker=role, worker_agent="pi")) == ("pi", "default")
    assert worker(resolve(worker=Role(model="o3"), worker_agent="claude")) == ("claude", "fable")


def test_default_is_the_agent_s_own_choice_in_any_case():
    assert worker(resolve(worker_model="Default")) == ("codex", "default")


def test_a_model_alone_never_changes_the_agent():
    with pytest.raises(ParleyError, match=r"Codex can run, not opus.*`worker_agent`"):
        resolve(worker_model="opus")
    assert worker(resolve(worker_model="opus", worker_agent="pi")) == ("pi", "opus")


@pytest.mark.parametrize(("program", "title"), [("claude", "Claude Code"), ("codex", "Codex")])
def test_the_only_one_installed_takes_every_role(install, program, title):
    install(program)
    chosen = resolve()
    settings.check_installed(chosen)
    assert settings.programs(chosen) == [program]
    assert settings.warnings(chosen).count(f"Only {title} is installed, so it is used.") == 1


@pytest.mark.parametrize("program", choice.NAMES)
def test_a_worker_that_nothing_confines_must_be_chosen(install, program):
    install(program, sandbox="")
    with pytest.raises(ParleyError, match="No sandbox confines") as refusal:
        settings.check_installed(resolve())
    assert f"choose {program} with `worker_agent`" in refusal.value.message
    assert refusal.value.message in settings.warnings(resolve())
    for chosen in (resolve(worker_agent=program), resolve(worker=Role(program))):
        settings.check_installed(chosen)
        assert {each["agent"] for each in settings.cast(chosen)} == {program}
        assert [e["role"] for e in settings.cast(chosen) if not e["confinement"]] == ["worker"]


def test_a_sandbox_that_has_gone_since_the_start_is_refused(install):
    install("claude")
    began = resolve()
    install("claude", sandbox="")
    with pytest.raises(ParleyError, match="No sandbox confines Claude Code"):
        settings.check_installed(settings.amend(began, {"worker_model": "opus"}))
    settings.check_installed(settings.amend(began, {"worker_agent": "claude"}))


def test_a_chosen_agent_is_never_replaced(install):
    install("claude")
    with pytest.raises(ParleyError, match="Codex is not installed"):
        settings.check_installed(resolve(review_agent="codex"))


def test_warnings():
    [billing] = settings.warnings(resolve())
    assert "usage credits" in billing
    plain = {"orch_model": "default", "review_model": "opus", "max_cost": 1}
    assert settings.warnings(resolve(worker_agent="pi", **plain)) == []
    [uncounted] = settings.warnings(resolve(orch_agent="codex", **plain))
    assert "does not count the coordinator and workers" in uncounted
    assert "`max_tokens`" in uncounted


def test_another_agent_on_resume_starts_from_its_own_default_model():
    began = resolve(worker_model="o3")
    assert settings.amend(began, {"worker_agent": "Codex"}).worker_model == "o3"
    changed = settings.amend(began, {"worker_agent": "claude"})
    assert worker(changed) == ("claude", "fable")
    assert not settings.seated(changed, "worker").chose_model
    both = settings.amend(began, {"worker_agent": "claude", "worker_model": "opus"})
    assert worker(both) == ("claude", "opus")
    assert settings.amend(began, {"worker_agent": None, "run": "r"}) == began


@pytest.mark.parametrize(
    "given",
    [
        {"max_rounds": 2},
        {"max_rounds": 11},
        {"max_cost": 0.5},
        {"max_cost": float("nan")},
        {"max_tokens": 0},
        {"outputs": ["../x"]},
    ],
)
def test_what_resume_refuses(given):
    with pytest.raises(ParleyError) as refusal:
        settings.amend(resolve(max_cost=1), given)
    assert refusal.value.code == "usage"


def test_resume_raises_bounds_and_adds_outputs():
    given = {"max_rounds": 4, "max_cost": 2, "max_tokens": 9, "outputs": ["b", "a"]}
    amended = settings.amend(resolve(max_cost=1, outputs=["a"]), given)
    assert attrs.asdict(amended).items() >= (given | {"outputs": ["a", "b"]}).items()


def test_a_release_s_settings_keep_their_agents(install):
    install("pi")
    stored = structure({"worker_model": "o3", "orch_model": "opus"}, settings.Settings)
    assert settings.programs(stored) == ["claude", "codex"]
