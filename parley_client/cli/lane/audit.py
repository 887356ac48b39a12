"""`parley lane audit`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import records_here
from parley_client.lane import audit, hooks, policy
from parley_client.repo.git import check_version
from parley_client.text.escaping import field


def lane_audit(run: Invocation) -> None:
    records = records_here()
    check_version(records.root)
    rules = policy.load(records.root)
    found, lapses = audit.look(records, rules), hooks.lapses(records.root, rules)
    main = found["main"]
    sections = {
        "Branches": [f"{each['state']:<12}{each['name']}" for each in found["branches"]],
        "Worktrees": [
            f"{each['path']}: {', '.join(each['findings']) or 'clean'}"
            for each in found["worktrees"]
        ],
        f"Commits on {main} that lack something": [
            f"{each['commit'][:12]} no {', no '.join(each['lacks'])}: {each['subject']}"
            for each in found["commits"]
        ],
        f"Landings that {main} has lost": found["lost"],
    }
    lines = [f"{main} is at {found['tip'][:12]}. {_agreement(found['remote'])}"]
    lines += [field(hooks.warning(each)) for each in lapses]
    for title, rows in sections.items():
        lines += [f"{title}:" if rows else f"{title}: none", *(f"  {field(r)}" for r in rows)]
    run.output.result({**found, "hooks": lapses}, "\n".join(lines))


def _agreement(remote: audit.Remote | None) -> str:
    if remote is None:
        return "The policy names no remote."
    if remote["agrees"]:
        return f"{remote['name']} agrees."
    return f"{remote['name']} disagrees: it has {(remote['tip'] or 'none')[:12]}."
