"""A link into a local checkout goes back, since checking it out would destroy the real thing."""

from parley_client.lane.git import links
from parley_client.repo.differences import changes
from tests.lane.commands import land


def linking(repo, name, targets, base="main"):
    script = f"commit refs/heads/{name}\ncommitter T <t@example.com> now\n"
    script += f"data <<END\nLink\n\nProvenance: test\nEND\nfrom {repo.tip(base)}\n"
    for path, target in targets.items():
        script += f"M 120000 inline {path}\ndata {len(str(target).encode())}\n{target}\n"
    repo.git("fast-import", "--quiet", "--force", "--date-format=now", stdin=script.encode())
    return repo.tip(name)


def fill(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("real")


def test_it_goes_back_while_main_is_not_checked_out(repo):
    repo.commit({".gitignore": "node_modules/\n"})
    repo.set_policy(require_reviewer=False)
    fill(repo.root, "node_modules/left-pad/index.js")
    repo.git("switch", "-qc", "elsewhere")
    linking(repo, "borrows", {"node_modules": repo.root / "node_modules"})
    linking(repo, "plain", {"docs/shared": "../shared.txt"})
    for name in ("borrows", "plain"):
        repo.lane("submit", name, "--as", "worker")
    shown = land(repo, code=3)
    assert "node_modules leads into the local checkout" in shown["borrows"]["setback"]["why"]
    repo.git("switch", "-q", "main")
    assert (repo.root / "node_modules/left-pad/index.js").read_text() == "real"
    assert (repo.root / "docs/shared").is_symlink()


def test_which_links_are_harmful(repo):
    root, home = repo.root, repo.world.home
    ignored = "node_modules/\n.env\n*.pyc\ndata/*\n"
    repo.commit({".gitignore": ignored, "data/.keep": "", "src/a.py": ""})
    fill(root, "web/node_modules/a/b", "node_modules/a/b", ".env", "data/rows", "src/a.pyc")
    fill(home, "clone/.git/HEAD", "outside/file")
    repo.git("worktree", "add", "-q", "--detach", root / ".agents/trees/one")
    (home / "alias").symlink_to(root / "web")
    (root / "out").symlink_to(home / "outside")
    old = {"old": root / "src", "moved": "src", "hop": "src", "far": "hop/../project/src"}
    base = linking(repo, "base", old)
    harmful = {
        "absolute": root / "missing",
        "a b/relative": "../../project/src",
        "nested": "../../../web",
        "aliased": home / "alias/node_modules",
        "through": root / "out/file",
        "cloned": "../clone/x",
        "chained": "up/project",
        "moved": root,
        "hooks": ".git/hooks",
        "web/node_modules": "../src",
        "node_modules/a": "/nowhere",
        ".env": "shared.txt",
        "data": "src",
    }
    fine = {"up": "..", "hop": ".", "loop": "loop", "src": "lib", "sibling": "../outside/file"}
    tip = linking(repo, "work", harmful | fine | {"null": "/dev/null"}, "base")
    found = links.harmful(root, changes(root, base, tip), tip)
    named = {each.split(" leads ")[0].split(" would ")[0] for each in found}
    assert named == {*harmful, "far"}
