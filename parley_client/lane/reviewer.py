"""One reviewer agent as a second implementer: it may improve a delivery, and answers once.

It works in a worktree of its own, where a sandbox may not let it commit, so we do. Nobody has read
the branch yet, so no copy, passed variable or forge's token reaches it or its set-up.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from parley_client.agents import calls, choice, fences
from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import Question, one_line
from parley_client.lane import gate, kept_tips, proof, queue, submissions, unlanded, workplaces
from parley_client.lane.git import branches, merges, moves
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Verdict
from parley_client.lane.records import Records
from parley_client.lane.recovery import recovered
from parley_client.repo import (
    commits,
    decrypting,
    environments,
    preparation,
    project_file,
    signals,
    worktrees,
)
from parley_client.repo.checks import Checks
from parley_client.repo.commands import Command
from parley_client.repo.differences import changes
from parley_client.repo.git import common_dir, git_dir
from parley_client.repo.snapshots import WorkTree
from parley_client.store.lock import Lock
from parley_client.store.names import check_name

ROLE = "auto-reviewer"
_ANSWER = re.compile(
    r"[\s*`]*(?:nothing required[\s*`.]*|(changed|reject)[*`]*:[\s*`]*(\S.*))", re.I | re.S
)
_ORDERS = """\
You are the reviewer of a branch, and a second implementer. It is checked out here; see its change \
with: git diff {base} HEAD
Check the change against the brief. The report is a claim, not evidence. Where the change is wrong \
or incomplete, edit the files to fix it, and leave no other file behind. Do not commit, merge, \
push or deploy. You answer once, and your whole last message is one of:
nothing required
changed: WHAT YOU CHANGED, AND WHY
reject: WHY IT CANNOT BE FIXED HERE"""
_READ_ONLY = "Someone outside the lane pushed to this branch. Read its code, and run none of it."
_PROOF = (
    "The checks that the producer chose and the lane ran, and the scope that it declared. "
    "Judge whether the checks test the change, and whether any change outside the scope belongs"
)


def review(
    records: Records,
    policy: Policy,
    branch: str,
    role: str = ROLE,
    *,
    agent: str | None = None,
    model: str | None = None,
    note: Callable[[str, str], None],
    on_kept: Callable[[list[str]], None],
) -> Delivery:
    """Records the agent's verdict. After `changed`, the branch has the reviewer's commit.

    `on_kept` gets the refs of any edits that did not reach the branch.
    """
    project = project_file.read(records.root, policy.ref)
    # It writes, so it is chosen as the board's worker is.
    configured = project.roles.get("worker")
    chosen = choice.for_role(writes=True, agent=agent, model=model, configured=configured)
    delivery = _reviewable(records, policy, branch, check_name("role", role))
    _introduce(chosen, note)
    on_branch: list[str] = []
    withheld = [*gate.passed_to(policy.commands, project), *environments.forge_tokens()]
    with _workplace(records, delivery, on_branch, on_kept) as place:
        work = WorkTree(place / "tree", place / "cache")
        checkout = next(iter(worktrees.listed(records.root)))
        setup = [] if delivery.may_have_hand_push else gate.set_up_of(policy.setup, project)
        before = _prepare(work, checkout, setup, withheld, place)
        programs = [Command.of(text).argv[0] for text in policy.gate]
        variables = signals.run(
            partial(preparation.variables, checkout, work.root, programs, withheld)
        )
        prompt = _prompt(records, policy, delivery)
        answer = _ask(chosen, records.root, prompt, place, variables, note)
        answer = environments.masked_text(answer, withheld)
        after = work.snapshot(fresh=True).tree
        verdict, text = _read(answer[: submissions.LONGEST_TEXT])
        tip, kept = delivery.tip, ""
        if after != before and verdict != "reject":
            _refuse_unfiltered(records.root, work.root, before, after)
            message = policy.message(f"Improve {branch} in review", text, role)
            tip = commits.commit(records.root, after, [tip], message)
            kept = f" Its edits are in commit {tip}."
        if verdict is None or (verdict == "changed") != bool(kept):
            edits = "edited files" if kept else "edited nothing"
            raise _no_verdict(f"the reviewer {edits} and answered {one_line(answer)!r}.{kept}")
        if kept:
            _advance(records, place, delivery, tip)
            on_branch.append(after)
    return submissions.review(records, policy, branch, role, verdict, text, seen=tip)


def _reviewable(records: Records, policy: Policy, branch: str, role: str) -> Delivery:
    """Refuses, before anything is spent, what could not take a verdict."""
    with recovered(records, policy) as book:
        delivery = book.require(branch)
    delivery.check("approve")
    queue.check_reviewer(delivery, role)
    if waits := queue.outdated(delivery, branches.tip(records.root, branch)):
        raise ParleyError("tip_moved", f"{branch} waits for {waits}.")
    return delivery


def _introduce(chosen: choice.Choice, note: Callable[[str, str], None]) -> None:
    agent = chosen.agent
    choice.check_installed(agent, writes=True, option="agent", chosen=chosen.chose_agent)
    if not chosen.chose_agent and (why := choice.stand_in_note(agent, writes=True)):
        note("agent_chosen", why)
    limits = agent.one_shot.confinement(True) or "nothing, so it can do all that you can"
    note(
        "reviewer", f"Reviewer: {agent.harness.title}, model {chosen.model}. Confined by: {limits}."
    )
    if warning := agent.one_shot.MODEL_WARNINGS.get(chosen.model):
        note("model_warning", warning)


def _read(answer: str) -> tuple[Verdict | None, str]:
    if not (found := _ANSWER.fullmatch(answer)):
        return None, answer
    if not found[1]:
        return "approve", "nothing required"
    return "reject" if found[1].lower() == "reject" else "changed", found[2].strip()


def _refuse_unfiltered(root: Path, worktree: Path, before: str, after: str) -> None:
    """The branch would get in plain text what the user means to be encrypted."""
    edited = (each.path for each in changes(root, before, after))
    if paths := decrypting.filtered(worktree, edited, decrypting.drivers(git_dir(root))):
        raise _no_verdict(f"the reviewer edited {paths[0]!r}, whose git filter is off in a review.")


def _no_verdict(why: str) -> ParleyError:
    return ParleyError("no_verdict", f"No verdict: {why}")


@contextmanager
def _workplace(
    records: Records, delivery: Delivery, known: list[str], on_kept: Callable[[list[str]], None]
) -> Iterator[Path]:
    lock = Lock(records.folder, f"review-{delivery.id}.lock")
    if not lock.acquire(0):
        raise ParleyError("busy", f"An agent is already reviewing {delivery.branch}.")
    name, tip = str(delivery.id), delivery.tip
    try:
        with workplaces.made(records, name, tip, on_kept, known=known, unread=True) as place:
            yield place
    finally:
        lock.release()


def _prepare(
    work: WorkTree, checkout: Path, setup: list[Command], withheld: list[str], place: Path
) -> str:
    """Returns the tree that the reviewer starts from."""
    before = work.snapshot().tree
    checks = Checks(
        work.root, workplaces.TIMEOUT, place / "processes", scratch=place, withheld=withheld
    )
    try:
        failed = signals.run(
            partial(preparation.prepare, checks, checkout=checkout, setup=setup, unread=True)
        )
    finally:
        if setup:
            worktrees.settle(work.root)
    if failed:
        said = one_line((failed.done.stdout + failed.done.stderr).decode(errors="replace"))
        raise ParleyError("setup_failed", f"`{failed.text}` failed before the review: {said}")
    if setup and work.snapshot().tree != before:
        raise ParleyError("setup_failed", "`setup` changes files that git does not ignore.")
    return before


def _prompt(records: Records, policy: Policy, delivery: Delivery) -> str:
    base = unlanded.of(records.root, records.read(), policy.ref, delivery.tip).fork(records.root)
    parts = (
        _ORDERS.format(base=base),
        _READ_ONLY if delivery.may_have_hand_push else "",
        fences.RULE,
        fences.block("Branch", delivery.branch),
        fences.block("Brief", delivery.brief or "None was given: go by the commit messages."),
        fences.block("The producer's report", delivery.report),
        fences.block(_PROOF, "\n".join(proof.summary(delivery))),
        fences.block("The gate that it must pass to land", "\n".join(map(str, policy.gate))),
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def _ask(
    chosen: choice.Choice,
    root: Path,
    prompt: str,
    place: Path,
    variables: Mapping[str, str],
    note: Callable[[str, str], None],
) -> str:
    guarded = [str(common_dir(root)), str(place)]
    ask = partial(
        calls.ask,
        chosen.agent,
        Question(prompt, chosen.model, place / "tree", writes=True, guarded=guarded),
        timeout=workplaces.TIMEOUT,
        records=place / "processes",
        # Or running the tests would leave files that pass for its edits.
        variables={**variables, "PYTHONDONTWRITEBYTECODE": "1"},
        falling_back=None if chosen.chose_model else partial(note, "model_refused"),
    )
    outcome = signals.run(ask).outcome
    if outcome.failure:
        raise _no_verdict(f"the reviewer failed: {outcome.detail}")
    return str(outcome.answer)


def _advance(records: Records, place: Path, delivery: Delivery, commit: str) -> None:
    """Where the branch is checked out its files move too, or the next commit would undo this."""
    kept_tips.restore(records.root, delivery)
    start, tip = delivery.tip, branches.tip(records.root, delivery.branch)
    if tip and queue.stands_alone(delivery, tip) and merges.contains(records.root, start, tip):
        start = tip  # The branch has yet to get what was pushed to its pull request.
    try:
        if moves.move(records.root, place, delivery.branch, start, commit, {}):
            return
        why = "It moved during the review."
    except moves.Blocked as blocked:
        why = blocked.message
    branch = shlex.quote(delivery.branch)
    raise _no_verdict(
        f"the reviewer's commit {commit} could not go on {branch}. {why} "
        f"To keep it, merge it there and submit {branch} again."
    )
