"""The lane's commands, as most tests need them."""

import json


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
