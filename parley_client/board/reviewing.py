"""The steps after a whole-tree gate: a fresh review, and giving its blockers to sealed units."""

import attrs

from parley_client.board import gate, prompts, roles, verdict
from parley_client.board.ledger import Entry
from parley_client.board.run import Run, Step
from parley_client.board.schemas import Invalid

# About 80,000 tokens, which leaves the reviewer room to read. The rest is offered as a file.
_DIFF_IN_PROMPT = 300_000


async def review(run: Run, step: Step) -> None:
    green = run.state.last("integrate")
    assert green is not None
    evidence = run.read(green)
    step.entry.tree = green.tree
    step.evidence["anchors"] = run.anchors(green)
    run.artifacts.check(run.state)
    diff, readable = _offered(run, step, run.artifacts.read(green.evidence, ".diff").decode())
    rejected = run.state.last("review", result="bad")
    prompt = prompts.reviewer(
        run.contract,
        evidence=gate.for_prompt(evidence),
        diff=diff,
        untracked=evidence["untracked"],
        already_red=gate.already_red(run),
        earlier_blockers=_blockers(run, rejected) if rejected else (),
        project_file=run.brief.project_file,
    )
    judged = await roles.judge(run, step, prompt, *readable)
    run.artifacts.check(run.state)
    if judged.good:
        said = ("Every gate is green, and the review found no blocker", gate.caveat(evidence))
        step.end("ok", ". ".join(filter(None, said)))
    step.entry.failure = "rejected"  # Two reviewers would never word one fault alike.
    step.end("bad", "; ".join(prompts.describe(judged.blockers)))


def _offered(run: Run, step: Step, diff: str) -> tuple[str, list[str]]:
    """The diff for the prompt, and any directory that the reviewer needs for the rest of it."""
    if len(diff) <= _DIFF_IN_PROMPT:
        return diff, []
    # On its own, since the evidence also holds what the workers said.
    whole = run.artifacts.scratch / f"review-{step.claim}" / "whole.diff"
    whole.parent.mkdir()
    whole.write_bytes(diff.encode())
    preface = f"[Only the start of the diff follows. All of it is in {whole}]\n"
    return preface + diff[:_DIFF_IN_PROMPT], [str(whole.parent)]


async def triage(run: Run, step: Step) -> None:
    contract = run.contract
    blockers = _blockers(run, run.state.last("review", "integrate", result="bad"))
    prompt = prompts.assign(contract, blockers, advice=run.advice(step))
    answer = await roles.ask(run, step, "orch", prompt, verdict.REPAIRS_SCHEMA)
    try:
        repairs = verdict.parse_repairs(answer, blockers, contract.ids)
    except Invalid as invalid:
        roles.refuse(step, invalid)
    step.evidence["repairs"] = [attrs.asdict(repair) for repair in repairs]
    if homeless := prompts.describe([repair.blocker for repair in repairs if not repair.unit]):
        step.end("fatal", f"No unit of the sealed contract can fix this: {'; '.join(homeless)}")
    step.entry.units = {repair.unit: [] for repair in repairs}
    step.end("ok", ", ".join(step.entry.units))


def _blockers(run: Run, failed: Entry | None) -> list[verdict.Blocker]:
    evidence = run.read(failed)
    if "verdict" in evidence:
        return list(verdict.parse(evidence["verdict"]).blockers)
    return [verdict.Blocker("", "", f"The final gate is red: {gate.in_words(evidence)}")]
