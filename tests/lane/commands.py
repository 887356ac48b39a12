"""The lane's commands, as most tests need them."""

import json
from datetime import UTC, datetime

# How many ended deliveries stay in the queue's own file.
KEPT = 30


def ready(repo, name, files=None, **options):
    """An approved delivery with a brief. Returns its tip."""
    tip = repo.branch(name, files, **options)
    repo.lane("submit", name, "--as", "worker", "--brief", f"Build {name}")
    repo.lane("review", name, "--as", "reviewer", "--approve")
    return tip


def land(repo, code=0):
    return {each["branch"]: each for each in repo.lane("land", "--json", code=code).json}


def deliveries(repo):
    return {each["branch"]: each for each in repo.lane("status", "--json").json[0]["deliveries"]}


def mail(repo, role):
    """The texts on the lane's channel for one role, or with None for everyone."""
    [transcript] = [path for path in repo.world.channels.glob("*.jsonl") if "." not in path.stem]
    messages = map(json.loads, transcript.read_text().splitlines())
    return [each["text"] for each in messages if each.get("to", [None]) == [role]]


def stored(repo, name="queue.json"):
    """One of the lane's records."""
    return repo.root / ".git/parley-lane" / name


def bury(repo):
    """Enough further deliveries, all cancelled, to retire what has ended."""
    queue = json.loads(stored(repo).read_text())
    first = queue["deliveries"][-1]["id"] + 1
    for id in range(first, first + 3 * KEPT):
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        ended = {"id": id, "branch": f"old{id}", "tip": "0" * 40, "producer": "w", "at": now}
        queue["deliveries"].append(ended | {"state": "cancelled", "withdrawn": now})
    stored(repo).write_text(json.dumps(queue))
    repo.lane("cancel", f"old{id}")  # Any command that saves the queue will do.
