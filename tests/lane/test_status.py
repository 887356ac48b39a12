"""The lane in `parley status`, and the guard in `parley lane status`."""


def test_it_lists_what_has_not_landed_and_what_that_waits_for(repo, world):
    repo.deliver("landed")
    repo.lane("land")
    repo.deliver("unreviewed", approve=False)
    section = world.run("status", cwd=repo.root).out.partition("Lane\n")[2]
    assert "unreviewed" in section and "waits for a review" in section
    assert "landed" not in section
    repo.lane("review", "unreviewed", "--as", "reviewer", "--reject", "Add\na test.")
    assert "reviewer says: Add a test.; waits for" in world.run("status", cwd=repo.root).out
    assert "Lane" not in world.run("status", cwd=world.home).out


def test_it_says_whether_the_guard_is_on(repo):
    assert "Guard: absent" in repo.lane("status").out
    repo.lane("guard", "install")
    assert "Guard: on" in repo.lane("status").out
    repo.git("config", "core.hooksPath", "/dev/null")
    text = repo.lane("status").out
    assert "Guard: lapsed" in text and "core.hooksPath" in text
