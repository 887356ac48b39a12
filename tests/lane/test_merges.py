from parley_client.lane.git import merges
from tests.lane.commands import land, ready

UNION = {".gitattributes": "shared.txt merge=union\n"}


def test_only_the_base_chooses_merge_rules(repo):
    first = repo.branch("first", {"shared.txt": "one\nfirst\ntwo\n"})
    second = repo.branch("second", {"shared.txt": "one\nsecond\ntwo\n"} | UNION)
    repo.git("switch", "-q", "second")
    conflict = merges.merge(repo.root, first, second, "Merge\n")
    assert conflict.paths == ["shared.txt"]
    assert "CONFLICT (content)" in conflict.evidence
    assert "+second" in conflict.evidence
    repo.git("switch", "-q", "main")
    assert isinstance(merges.merge(repo.root, second, first, "Merge\n"), str)


def test_a_merge_is_the_users_and_names_the_branch(repo):
    base, tip = repo.tip(), ready(repo, "work")
    land(repo)
    shown = repo.git("log", "-1", "--format=%an|%P|%s|%(trailers)", "main")
    assert shown == f"Test|{base} {tip}|Merge branch 'work'|Provenance: parley lane"


def test_unrelated_history_is_a_conflict(repo):
    repo.set_policy(require_reviewer=False)
    repo.git("branch", "orphan", repo.git("commit-tree", "-m", "Alone", "main^{tree}"))
    repo.lane("submit", "orphan", "--as", "worker")
    assert "no history" in land(repo, 3)["orphan"]["setback"]["evidence"]


def test_a_trailer_counts_only_as_a_trailer(repo):
    messages = {
        "x\n\nprovenance: me": True,
        "x\r\n\r\nProvenance: me\r\n": True,
        "x\n\nProvenance:": False,
        "Provenance: me": False,
        "x\n\nProvenance: me\n\nMore prose.": False,
    }
    tips = {text: repo.branch("main", message=text) for text in messages}
    lacks = {
        each["commit"]: each["lacks"] for each in repo.lane("audit", "--json").json[0]["commits"]
    }
    assert {text: "trailer" not in lacks[tip] for text, tip in tips.items()} == messages


def test_only_new_crlf_in_text_counts(repo):
    repo.commit({"old": "a\r\nb\n", "worse": "a\r\nb\n"})
    repo.set_policy(require_lf=True)
    files = {"old": "a\r\nc\n", "worse": "a\r\nb\r\n", "image": "\0\r\n", "new": "n\r\n"}
    ready(repo, "work", files | {".gitattributes": "new binary\n"})
    assert "line endings to new, worse. " in land(repo, 3)["work"]["setback"]["why"]
