"""git's filters, such as Git LFS and git-crypt, for files that a member controls.

A member can edit `.gitattributes`, and could so pick any filter that the user has, or drop the one
that encrypts a file. So main's attributes decide. A branch may only add Git LFS or git-crypt.
"""

from collections.abc import Collection
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo.git import git, line, listing, names, scratch_index
from parley_client.repo.rescue import SAFE_FILTER

_NONE = ("unspecified", "unset", "set")


class Filters:
    """`root` is an empty work tree."""

    def __init__(self, root: Path, main: str) -> None:
        self._root, self._main = root, main
        query = ("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.")
        keys = (key.removeprefix("filter.") for key in names(git(root, *query, ok=(0, 1))))
        self._keys = {*keys}
        self._configured = {key.rpartition(".")[0] for key in self._keys}

    def off(self, *, but_the_safe: bool = False) -> dict[str, str]:
        """Variables with which git runs none."""
        drivers = [d for d in self._configured if not (but_the_safe and SAFE_FILTER.fullmatch(d))]
        parts = ("clean", "smudge", "process", "required")
        return _settings({f"filter.{each}.{part}": "" for each in drivers for part in parts})

    def of(self, paths: Collection[str], index: Path) -> dict[str, str]:
        """The filter of each path that has one. `index` holds the branch's attributes."""
        if not paths:
            return {}
        with scratch_index(self._root, self._main) as mains:
            found = self._named(paths, mains)
        for path, own in self._named(paths, index).items():
            if SAFE_FILTER.fullmatch(own):
                found.setdefault(path, own)
            if own != found.get(path) and own in self._configured:
                raise ParleyError(
                    "filter_refused",
                    f"Your .gitattributes gives {path} the filter `{own}`, and main's does not. "
                    "Land that change by itself first, or take it back.",
                )
        for path, name in found.items():
            if name not in self._configured and SAFE_FILTER.fullmatch(name):
                found[path] = ""
        return {path: name for path, name in found.items() if name in (*self._configured, "")}

    def store(self, name: str, path: str, copy: Path) -> str:
        """Returns the blob of `copy`, cleaned as `path`."""
        if not name:
            raise ParleyError(
                "filter_failed",
                f"{path} needs Git LFS or git-crypt, which is not set up here. Ask the person to "
                "run `git lfs install` or `git-crypt unlock`.",
            )
        return line(self._run(name, "clean", path, "hash-object", "-w", "--", str(copy)))

    def load(self, name: str, path: str, blob: str) -> bytes:
        return self._run(name, "smudge", path, "cat-file", "--filters", blob)

    def _named(self, paths: Collection[str], index: Path) -> dict[str, str]:
        asked = ("check-attr", "--cached", "-z", "--stdin", "filter")
        fields = names(git(self._root, *asked, stdin=listing(paths), index=index))
        pairs = zip(fields[::3], fields[2::3], strict=True)
        return {path: name for path, name in pairs if name not in _NONE}

    def _run(self, name: str, way: str, path: str, command: str, *arguments: str) -> bytes:
        attributes = self._root.with_name("attributes")
        attributes.write_text(f"* filter={name}\n" if name else "")
        settings = {"core.attributesFile": str(attributes)}
        if self._keys & {f"{name}.{way}", f"{name}.process"}:
            settings[f"filter.{name}.required"] = "true"  # Or a failure would store it as it is.
        env = _settings(settings) | {"GIT_WORK_TREE": str(self._root)}
        index = self._root.with_name("no-index")
        try:
            return git(self._root, command, f"--path={path}", *arguments, env=env, index=index)
        except ParleyError as error:
            raise ParleyError(
                "filter_failed",
                f"git's filter `{name}` failed on {path}. It runs outside the worktree here, so "
                f"it cannot be a script of the tree. Tell the person. {error.message}",
            ) from error


def _settings(values: dict[str, str]) -> dict[str, str]:
    env = {"GIT_CONFIG_COUNT": str(len(values))}
    for number, (key, value) in enumerate(values.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
