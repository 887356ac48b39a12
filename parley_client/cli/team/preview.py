"""What a team command shows before it asks. The texts may have come with a clone."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from parley_client.cli.invocation import Invocation
from parley_client.harnesses.table import BY_NAME
from parley_client.lane.policy import Policy
from parley_client.repo.commands import Command
from parley_client.store.home import Store
from parley_client.team import running, survey
from parley_client.team.record import Member
from parley_client.team.survey import Survey
from parley_client.text.escaping import field


def show(run: Invocation, store: Store, found: Survey, *, starts_daemon: bool) -> None:
    team = found.team

    def item(kind: str, data: dict[str, object], heading: str, lines: Sequence[str] = ()) -> None:
        text = "\n    ".join(map(_line, [heading, *lines]))
        run.output.result({"kind": kind, "channel": team.channel, **data}, text)

    item("team", {"directory": team.root}, f"Team {team.channel}, in {team.root}")
    for member in team.active:
        if member in found.members:
            item("start", *_about(store, found, member))
        elif survey.is_running(store, found.session, member.role) and found.note == "":
            item("running", {"role": member.role}, f"  {member.role}: running")
    if found.setup:
        item("setup", {"commands": found.setup}, "  Each new worktree is set up by:", found.setup)
    if found.lane:
        item("lane", *_about_lane(found.lane))
    if starts_daemon:
        item("daemon", {}, "  The daemon: parley daemon start")
    if team.goal and not team.goal_seq:
        to = team.active[0].role
        item("goal", {"to": to, "text": team.goal}, f"  The goal, as a task for {to}:", [team.goal])


def _line(text: str) -> str:
    """Padding must not push a command out of sight, nor a hidden mark disguise it."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in field(text))
    return shown.replace(" " * 8, " " * 7 + "·")


def _about(store: Store, found: Survey, member: Member) -> tuple[dict[str, object], str, list[str]]:
    argv = running.preview(store, found.team, member)
    how = "in place of its session" if found.note else "resumed" if member.sid else ""
    heading = ", ".join(filter(None, [f"  {member.role}: {BY_NAME[member.agent].title}", how]))
    lines = [f"runs: {shlex.join(argv)}"]
    if not {*member.args} <= {*argv}:  # Codex gives some to its app-server instead.
        lines.append(f"args: {shlex.join(member.args)}")
    if member.worktree:
        which = "its" if Path(member.directory).exists() else "a new"
        lines.append(f"in {which} worktree, on {member.branch}: {member.directory}")
    if member.brief:
        lines.append(f"brief: {member.brief}")
    data: dict[str, object] = {"role": member.role, "agent": member.agent, "command": argv}
    data |= {"args": member.args, "directory": member.directory, "branch": member.branch or None}
    return data | {"brief": member.brief, "resumes": bool(member.sid)}, heading, lines


def _about_lane(rules: Policy) -> tuple[dict[str, object], str, list[str]]:
    setup, gate = [*map(_described, rules.setup)], [*map(_described, rules.gate)]
    if rules.publish == "pull-request":
        effect = f"opens pull requests on {rules.remote}" + (
            " and merges them" if rules.merge else ""
        )
    else:
        effect = f"moves {rules.main}" + (
            f" and pushes it to {rules.remote}" if rules.remote else ""
        )
    return (
        {"setup": setup, "gate": gate, "main": rules.main, "remote": rules.remote},
        f"  The lane: parley lane land --watch, which {effect}",
        [*(f"set-up: {each}" for each in setup), *(f"gate: {each}" for each in gate)],
    )


def _described(given: str | Command) -> str:
    command = Command.of(given)
    passed = ", ".join(command.pass_variables)
    return f"{command} (with your {passed})" if passed else str(command)
