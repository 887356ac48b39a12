"""Keeps Python in a worktree from importing the main checkout through an editable install.

Such an install names the checkout by its path, so tests in a worktree would pass on the wrong code.
We ask the Python that a command would use where it finds the project's modules. If that is in the
checkout, the same places in the worktree go first on PYTHONPATH, and we ask again.
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import trio

from parley_client.errors import ParleyError
from parley_client.repo import python_environment, runner
from parley_client.repo.git import git, names

# Prints the directories that Python searches, then those in which it finds the given modules. It
# leaves out the current directory, as `pytest` does, and whatever was really installed.
_PROBE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json, os
names, marker, twins = json.load(sys.stdin)
sys.path[:] = [p for each in sys.path for p in (twins if each == marker else [each])]
found = []
for name in names:
    try:
        spec = importlib.util.find_spec(name)
    except Exception:
        continue
    if spec:
        places = list(spec.submodule_search_locations or [spec.origin or ""])[:1]
        found += [os.path.dirname(os.path.realpath(p)) for p in places if os.path.isabs(p)]
installed = tuple(os.path.realpath(p) + "/lib" for p in (sys.prefix, sys.base_prefix))
own = lambda p: not p.startswith(installed) and "site-packages" not in p.split("/")
real = lambda paths: list(filter(own, map(os.path.realpath, paths)))
print("\\n" + json.dumps([real(sys.path), real(found)]))
"""
# On the probe's PYTHONPATH it stands for the worktree's folders, whose `sitecustomize` may be an
# unread branch's. A Python that ignores PYTHONPATH then gets neither.
_MARKER = os.path.join(os.devnull, "worktree")
# Starting an interpreter, on a busy machine.
_TIMEOUT = 60


async def confined(
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    main: Path,
    worktree: Path,
    setup_option: str,
    others: Iterable[str] = (),
) -> dict[str, str]:
    """`env`, changed so that the command `argv`, run in `worktree`, imports the worktree's code.

    It uses the worktree's own Python environment, if there is one. `others` are further programs
    that get the same environment.

    Raises ParleyError `imports_main` if Python would still load the main checkout's. That advises
    `setup_option`, the setting with which the caller's user prepares a worktree.
    """
    main, worktree = main.resolve(), worktree.resolve()
    result = dict(env) | python_environment.variables(worktree, env)
    tracked = await trio.to_thread.run_sync(git, worktree, "ls-files", "-z", "-co")
    if not (modules := _modules(names(tracked))):
        return result

    def in_main(path: Path) -> bool:
        return path.is_relative_to(main) and not path.is_relative_to(worktree)

    plain = {name: value for name, value in result.items() if name != "PYTHONPYCACHEPREFIX"}
    plain["PYTHONDONTWRITEBYTECODE"] = "1"
    plain["PYTHONPATH"] = os.pathsep.join(filter(None, [_MARKER, env.get("PYTHONPATH")]))
    twins: list[str] = []

    async def leaks(python: str) -> list[list[Path]]:
        probe, asked = [python, "-c", _PROBE], json.dumps([modules, _MARKER, twins]).encode()
        done = await runner.run(probe, cwd=worktree, env=plain, timeout=_TIMEOUT, stdin=asked)
        if not done.ok:
            said = done.stderr.decode(errors="replace")[-300:]
            raise ParleyError("imports_main", f"Could not ask {python} what it imports: {said}")
        answer = json.loads(done.stdout.splitlines()[-1])
        return [list(filter(in_main, map(Path, paths))) for paths in answer]

    each_ones = (_interpreters(name, result, worktree) for name in (argv[0], *others))
    for python in dict.fromkeys(python for pythons in each_ones for python in pythons):
        searched, found = await leaks(python)
        if not searched and not found:
            continue
        twins += [str(worktree / path.relative_to(main)) for path in searched + found]
        folders = filter(None, [*twins, env.get("PYTHONPATH")])
        result["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders))
        if found := (await leaks(python))[1]:
            raise ParleyError(
                "imports_main",
                f"{python} imports code from {found[0]}, not from the worktree. Give each worktree "
                f"its own environment, with `{setup_option}`.",
            )
    return result


def _modules(paths: list[str]) -> list[str]:
    """Every name under which some of these files might be imported."""
    sources = [path[:-3].rpartition("/") for path in paths if path.endswith(".py")]
    # Deep enough for packages/NAME/src/MODULE.
    parts = {part for folder in {each[0] for each in sources} for part in folder.split("/")[:4]}
    # Each name costs the probe a search, and deep files are many: those are found by their folder.
    parts.update(
        name for folder, _, name in sources if folder.count("/") < 2 or folder.endswith("/src")
    )
    return sorted(part for part in parts if part.isidentifier() and not part.startswith("__"))


def _interpreters(program: str, env: Mapping[str, str], worktree: Path) -> list[str]:
    """The Python beside the program, and the one that a script or a makefile would find."""
    search = env.get("PATH", os.defpath)
    found = shutil.which(worktree / program if "/" in program else program, path=search)
    if found and os.path.basename(found).startswith(("python", "pypy")):
        return [str(found)]
    places = [os.path.dirname(os.path.realpath(found))] if found else []
    pythons = (shutil.which("python3", path=place) for place in (*places, search))
    return list(dict.fromkeys(filter(None, pythons)))
