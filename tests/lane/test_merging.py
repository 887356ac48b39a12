from parley_client.lane import checks, merging
from parley_client.lane.policy import Policy

UNION = {".gitattributes": "shared.txt merge=union\n"}


def test_only_the_base_chooses_merge_rules(repo):
    first = repo.branch("first", {"shared.txt": "one\nfirst\ntwo\n"})
    second = repo.branch("second", {"shared.txt": "one\nsecond\ntwo\n"} | UNION)
    repo.git("switch", "-q", "second")
    conflict = merging.merge(repo.root, first, second, "Merge\n")
    assert conflict.paths == ["shared.txt"]
    assert "CONFLICT (content)" in conflict.evidence
    assert "+second" in conflict.evidence
    repo.git("switch", "-q", "main")
    assert isinstance(merging.merge(repo.root, second, first, "Merge\n"), str)


def test_a_merge_is_the_users_and_names_the_branch(repo):
    base, tip = repo.tip(), repo.branch("work")
    made = merging.merge(repo.root, base, tip, merging.message(Policy(), "work"))
    shown = repo.git("log", "-1", "--format=%an|%P|%s", made)
    assert shown == f"Test|{base} {tip}|Merge branch 'work'"
    assert checks.without_trailer(repo.root, "Provenance", made) == []


def test_unrelated_history_is_a_conflict(repo):
    orphan = repo.git("commit-tree", "-m", "Alone", "main^{tree}")
    assert "no history" in merging.probe(repo.root, repo.tip(), orphan).evidence


def test_a_trailer_counts_only_as_a_trailer(repo):
    messages = {
        "x\n\nprovenance: me": True,
        "x\r\n\r\nProvenance: me\r\n": True,
        "x\n\nProvenance:": False,
        "Provenance: me": False,
        "x\n\nProvenance: me\n\nMore prose.": False,
    }
    for text, carried in messages.items():
        tip = repo.branch("work", message=text)
        assert checks.without_trailer(repo.root, "Provenance", tip) == [tip] * (not carried), text


def test_only_new_crlf_in_text_counts(repo):
    repo.commit({"old": "a\r\nb\n", "worse": "a\r\nb\n"})
    files = {"old": "a\r\nc\n", "worse": "a\r\nb\r\n", "image": "\0\r\n", "new": "n\r\n"}
    tip = repo.branch("work", files | {".gitattributes": "new binary\n"})
    assert checks.adding_crlf(repo.root, repo.tip(), tip) == ["new", "worse"]
