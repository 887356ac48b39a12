"""A small committed repository, and contracts for it.

The unit `NAME` owns `src/NAME.txt`, and its check passes once that file starts with "done".
"""

from tests.repo.shortcuts import commit_files, copy_template

TASK = "Finish the parts."

_CHECK = """\
#!/bin/sh
for name in "$@"; do
  grep -q '^done' "src/$name.txt" || { echo "src/$name.txt is not done"; exit 1; }
done
"""
_FILES = {
    "README.md": "A sample.\n",
    ".gitignore": ".env\nbuild/\n",
    "check": _CHECK,
    **{f"src/{name}.txt": "to do\n" for name in "abcd"},
}


def unit(name, **changes):
    return {
        "id": name,
        "goal": f"Finish part {name}.",
        "scope": [f"src/{name}.txt"],
        "after": [],
        "verify": [f"./check {name}"],
        "acceptance": [f"Part {name} is done."],
    } | changes


def contract(*units, **changes):
    """Each unit is a name or a `unit(...)`."""
    units = [unit(each) if isinstance(each, str) else each for each in units]
    verify = [" ".join(["./check", *(each["id"] for each in units)])]
    return {"version": 2, "task": TASK, "units": units, "verify": verify} | changes


def _build(path):
    commit_files(path, _FILES, "Sample")


class Project:
    def __init__(self, world, path):
        self.world, self.path = world, path
        copy_template(_build, path)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def git(self, *arguments):
        return self.world.spawn("git", *arguments, cwd=self.path).finish().out

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Sample")

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def read(self, name):
        return (self.path / name).read_text()

    def changes(self):
        """The text of each path that `git status` lists. None if it was deleted."""
        listed = self.git("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        names = [entry[3:] for entry in listed.split("\0") if entry]
        return {name: self.read(name) if (self.path / name).exists() else None for name in names}
