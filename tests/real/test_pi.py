import pytest

from tests.real import pi as driver
from tests.real.pi import Pi, install_extension
from tests.real.pi_and_opencode import (
    helpers,
    member,
    replace_command,
    served,
    wake,
    wake_while_busy,
)
from tests.support import until

JOIN = "parley join c --as agent"


@pytest.fixture(autouse=True)
def extension(world):
    world.join("peer")
    return install_extension(world)


def one_shot(world, model, script, *arguments):
    options = [*driver.configure(world, model), *arguments]
    return world.spawn("pi", "-p", *options, script.cue, env=driver.ENV, cwd=world.project).finish()


def test_an_idle_and_a_busy_session_are_woken(routed, model):
    pi = Pi(routed, model)
    assert '"wakeable":true' in pi.run(JOIN, "parley members list c --json")
    wake(routed, pi, "Idle?")
    wake_while_busy(routed, pi)
    pi.close()
    until(lambda: not helpers(routed), "the helper to end")
    assert not member(routed, "agent")["wakeable"]


def test_the_helper_follows_reload_new_resume_and_fork(world, model):
    pi = Pi(world, model)
    pi.run(JOIN)
    first = pi.id

    pi.switch("/reload")
    wake(world, pi, "Reloaded?")
    assert served(world) == [first]

    pi.switch("/new")
    until(lambda: served(world) == [pi.id] != [first], "the new session's helper alone")
    assert not member(world, "agent")["wakeable"]
    world.send("peer", "agent", "While away.")

    pi.switch("/resume", choice="› task-")
    assert pi.id == first
    model.wait_to_read("While away.")

    pi.switch("/fork", choice="Fork from Message")
    pi.terminal.press("C-u")  # The chosen prompt is offered for editing.
    pi.run(f"{JOIN} --force")
    assert member(world, "agent")["sid"] == pi.id != first
    wake(world, pi, "Forked?")
    assert served(world) == [pi.id]

    pi.close()
    world.send("peer", "agent", "While closed.")
    Pi(world, model, "--continue")
    model.wait_to_read("While closed.")


OUTER = {
    "pi": {"PI_CODING_AGENT": "true", "PI_SESSION_ID": "outer", "PARLEY_PI_SESSION": "outer"},
    "claude": {"CLAUDECODE": 1, "CLAUDE_CODE_SESSION_ID": "outer", "CLAUDE_CODE_ENTRYPOINT": "cli"},
}


@pytest.mark.parametrize("outer", OUTER)
def test_inside_another_agent_both_user_and_model_join_as_the_inner_pi(world, model, outer):
    pi = Pi(world, model, env=OUTER[outer])
    pi.prompt(f"!{JOIN}")
    joined = until(lambda: member(world, "agent"), "the join")
    assert (joined["sid"], joined["wake"]) == (pi.id, "pi")
    wake(world, pi, "Never prompted?")
    pi.run("parley join c --as second")
    joined = member(world, "second")
    assert (joined["sid"], joined["wake"]) == (pi.id, "pi")


# As extensions for subagents do. Pi tells other extensions nothing of `dispose`.
SUBAGENT = """
import { createAgentSession, SessionManager } from "@earendil-works/pi-coding-agent";
export default function (pi) {
  pi.registerCommand("subagent", {
    async handler(_arguments, ctx) {
      const options = { model: ctx.model, sessionManager: SessionManager.inMemory() };
      const { session } = await createAgentSession(options);
      await session.bindExtensions({});
      await session.prompt("Hello.");
      session.dispose();
      ctx.ui.notify("The subagent has ended.");
    },
  });
}
"""


def test_a_subagent_in_the_same_process_leaves_neither_its_id_nor_a_helper(world, model):
    (world.home / "subagent.js").write_text(SUBAGENT)
    pi = Pi(world, model, "-e", world.home / "subagent.js")
    pi.prompt("/subagent")
    pi.terminal.wait_for("The subagent has ended.")
    assert served(world) == [pi.id]
    pi.prompt(f"!{JOIN}")
    assert until(lambda: member(world, "agent"), "the join")["sid"] == pi.id


def test_two_copies_run_one_helper_and_restart_it(world, model):
    install_extension(world, "copy.js")
    pi = Pi(world, model)
    pi.run(JOIN)
    [(_, helper)] = helpers(world)
    helper.kill()
    wake(world, pi, "Restarted?")
    assert served(world) == [pi.id]


def test_a_one_shot_run_keeps_its_prompt_and_ends(world, model):
    one_shot(world, model, model.script(JOIN), "--session-id", "job")
    assert member(world, "agent")["sid"] == "job"
    world.send("peer", "agent", "Waiting.")
    script = model.script("echo working", "echo still", say="Finished.")
    one_shot(world, model, script, "--session-id", "job")
    assert script.done
    until(lambda: not helpers(world), "the helper to end")


@pytest.mark.parametrize("program", [None, "echo null; echo junk; exit 3", "exec sleep 600"])
def test_a_missing_broken_or_hung_parley_does_no_harm(world, model, extension, program):
    command = world.home / "other-parley"
    if program:
        command.write_text(f"#!/bin/sh\n{program}\n")
        command.chmod(0o755)
    replace_command(extension, command)
    script = model.script("echo alive", say="Finished.")
    result = one_shot(world, model, script)
    assert (result.out.strip(), result.err) == ("Finished.", "")
    assert "alive" in script.outputs[0]
