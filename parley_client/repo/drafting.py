"""Drafts `parley.toml` from what a repository shows. It only reads files, and runs none of them.

Each kind of project is one function, which adds its checks and its set-up. A check must work both
in the user's checkout and in a new worktree, and must leave tracked files as they are.
"""

import json
import os
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from parley_client.harnesses.table import HARNESSES
from parley_client.repo import git, patterns
from parley_client.repo.commands import Command

# Far beyond any manifest.
_MOST_BYTES = 1024 * 1024
# Of workspaces that get a check, and of files to copy. A longer list would not be read.
_MOST = 20
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = r"requirements([-_/](dev|tests?))?\.txt|(dev|test)[-_]requirements\.txt"
_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_DOWNLOADS = re.compile(r"\b(degit|curl|wget|git clone)\b")
# Those that a development machine's tests would load.
_ENV_FILE = r"(.*/)?\.env(\.(test|testing|development))?(\.local)?"


class Draft(NamedTuple):
    text: str
    install: str
    """What would prepare the user's own checkout, if that seems to be needed."""


class _Project:
    """A repository's files, and what has been drafted from them so far."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = set(git.names(git.git(root, "ls-files", "-z", "-co", "--exclude-standard")))
        self.checks: dict[str, Command] = {}
        self.setup: list[str] = []
        self.remarks: list[str] = []
        """About the set-up."""
        self.install: list[str] = []

    def text(self, name: str) -> str:
        path = self.root / name
        if name not in self.files or not path.is_file() or path.stat().st_size > _MOST_BYTES:
            return ""
        return path.read_text("utf-8-sig", "replace")

    def manifest(self, name: str, loads: Callable[[str], Any]) -> Any:
        """One that is broken shows nothing."""
        try:
            return loads(self.text(name))
        except (ValueError, RecursionError):
            return {}

    def matching(self, shape: str) -> list[str]:
        return sorted(filter(re.compile(shape).fullmatch, self.files))

    def ignores(self, path: str) -> bool:
        env = {"GIT_LITERAL_PATHSPECS": "0"}  # It refuses that setting.
        return bool(git.git(self.root, "check-ignore", path, env=env, ok=(0, 1, 128)))

    def add_check(self, name: str, command: Command) -> None:
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:60]
        self.checks[f"{name}-{len(self.checks) + 1}" if name in self.checks else name] = command

    def add_setup(self, *commands: str, makes: str) -> None:
        self.setup += commands
        if not (self.root / makes).exists():
            self.install += commands


def draft(root: Path) -> Draft:
    project = _Project(root)
    for recognise in (_python, _node, _rust, _go, _make):
        recognise(project)
    sections = [_HEAD, _roles(), _checks(project), _worktree(project)]
    return Draft("\n\n".join(sections) + "\n", " && ".join(project.install))


def _at(data: Any, *keys: str, kind: type = dict) -> Any:
    """A manifest's value, or an empty one if it is missing or of another kind."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, kind) else kind()


def _python(project: _Project) -> None:
    manifest = project.manifest("pyproject.toml", tomllib.loads)
    requirements = project.matching(_REQUIREMENTS)
    tests = project.matching(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
    if not tests or not (manifest or requirements or project.matching(r"([^/]+/)?[^/]+\.py")):
        return
    arguments = _test_module(project, tests, requirements)
    extras = _at(manifest, "project", "optional-dependencies")
    groups = _at(manifest, "dependency-groups")
    extra = next((name for name in _TEST_GROUPS if name in extras), "")
    group = next((name for name in _TEST_GROUPS if name in groups), "")
    if "uv.lock" in project.files and shutil.which("uv"):
        # Without --frozen, uv may rewrite its lock file.
        options = f"--frozen{group and f' --group {group}'}{extra and f' --extra {extra}'}"
        project.add_setup(f"uv sync {options}", makes=".venv")
        project.add_check("test", Command(f"uv run {options} python {arguments}"))
        return
    wanted = [word for name in requirements for word in ("-r", name)] + _requirements(groups, group)
    if "setup.py" in project.files or {"project", "build-system"} & manifest.keys():
        wanted = ["-e", f".[{extra}]" if extra else ".", *wanted]
    if arguments == "-m pytest" and "pytest" not in wanted:
        wanted.append("pytest")
    if wanted:
        _in_venv(project, wanted, arguments)
    else:
        project.add_check("test", Command(f"{_interpreter()} {arguments}"))


def _test_module(project: _Project, tests: list[str], requirements: list[str]) -> str:
    """unittest only for tests that are plainly its own: it would find no others, and pass."""
    settings = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", *requirements)
    sources = list(map(project.text, tests[:_MOST]))
    names_pytest = any("pytest" in text for text in (*sources, *map(project.text, settings)))
    if names_pytest or not all("TestCase" in text for text in sources):
        return "-m pytest"
    folder = posixpath.dirname(min(tests, key=lambda path: path.count("/")))
    is_found = not folder or ("/" not in folder and f"{folder}/__init__.py" in project.files)
    return "-m unittest" if is_found else f"-m unittest discover -s {shlex.quote(folder)}"


def _requirements(groups: dict[str, Any], name: str) -> list[str]:
    """Spelled out, since only a recent pip reads a dependency group."""
    others = {key: value for key, value in groups.items() if key != name}
    found = []
    for item in _at(groups, name, kind=list):
        included = _at(item, "include-group", kind=str)
        found += [item] if isinstance(item, str) else _requirements(others, included)
    return [each for each in found if each.isprintable()]


def _in_venv(project: _Project, wanted: list[str], arguments: str) -> None:
    commands = [f"{_interpreter()} -m venv .venv", f".venv/bin/pip install {shlex.join(wanted)}"]
    if not project.ignores(".venv/bin"):  # Python does this itself only from 3.13 on.
        commands.insert(1, "echo '*' > .venv/.gitignore")
    is_elsewhere = not (project.root / ".venv").exists() and os.environ.get("VIRTUAL_ENV")
    # A worktree's own .venv takes the place of the active one on PATH.
    project.add_setup(*commands, makes="." if is_elsewhere else ".venv")
    python = "python" if is_elsewhere else ".venv/bin/python"
    project.add_check("test", Command(f"{python} {arguments}"))


def _interpreter() -> str:
    return "python" if shutil.which("python") and not shutil.which("python3") else "python3"


def _node(project: _Project) -> None:
    if not (manifest := _at(project.manifest("package.json", json.loads))):
        return
    scripts = _at(manifest, "scripts")
    install = _node_install(project, manifest)
    tool = install.split()[0]
    project.add_setup(install, makes="node_modules")
    workspaces = _workspaces(project, manifest)
    # Workspaces import what each other's builds made, which would be missing or out of date.
    build = f"{tool} run build && " if workspaces and "build" in scripts else ""
    variables = {"CI": "1"}  # Or some runners would wait for changes.
    if "turbo.json" in project.files:
        variables["TURBO_FORCE"] = "1"  # A pass that is replayed from a cache proves nothing.
    if _has_tests(manifest):
        check = Command(f"{build}{tool} run test", variables=variables)
        project.add_check(tool if project.checks else "test", check)
    tested = [
        it for it in workspaces if _has_tests(project.manifest(f"{it}/package.json", json.loads))
    ]
    for place in tested[:_MOST]:
        step = f"{build}cd {shlex.quote('./' + place)} && " if build else ""
        check = Command(f"{step}{tool} run test", "." if build else place, variables)
        project.add_check(f"test-{posixpath.basename(place)}", check)


def _node_install(project: _Project, manifest: dict[str, Any]) -> str:
    locked = (command for name, command in _INSTALLS.items() if name in project.files)
    install = next(locked, "npm install --no-package-lock")
    if install.startswith("yarn") and ".yarnrc.yml" in project.files:
        return "yarn install --immutable"
    own = (_at(manifest, "scripts", when, kind=str) for when in ("preinstall", "postinstall"))
    if any(map(_DOWNLOADS.search, own)):
        project.remarks.append(
            "An install script here downloads. Remove --ignore-scripts if checks need it."
        )
        return f"{install} --ignore-scripts"
    return install


def _workspaces(project: _Project, manifest: dict[str, Any]) -> list[str]:
    listed = _at(manifest, "workspaces", kind=list) or _at(
        manifest, "workspaces", "packages", kind=list
    )
    listed += re.findall(r"(?m)^\s*-\s*['\"]?([^'\"#\s]+)", project.text("pnpm-workspace.yaml"))
    shapes = [f"{it.rstrip('/')}/package.json" for it in listed if isinstance(it, str)]
    left_out = [shape[1:] for shape in shapes if shape.startswith("!")]
    return [
        posixpath.dirname(path)
        for path in project.matching(r".+/package\.json")
        if patterns.covers(shapes, path) and not patterns.covers(left_out, path) and _is_plain(path)
    ]


def _has_tests(manifest: Any) -> bool:
    script = _at(manifest, "scripts", "test", kind=str)
    return bool(script) and "no test specified" not in script  # What `npm init` writes.


def _rust(project: _Project) -> None:
    if "Cargo.toml" in project.files:
        locked = " --locked" if "Cargo.lock" in project.files else ""
        project.add_check(
            "cargo" if project.checks else "test", Command(f"cargo test --workspace{locked}")
        )


def _go(project: _Project) -> None:
    if "go.mod" in project.files:
        project.add_check("go" if project.checks else "test", Command("go test ./..."))


def _make(project: _Project) -> None:
    """Only if nothing else was found, since such a target usually calls one of the others."""
    makefile = "\n".join(map(project.text, ("GNUmakefile", "makefile", "Makefile")))
    if not project.checks:
        for target in sorted(set(re.findall(r"(?m)^(test|check) *:(?!:?=)", makefile))):
            project.add_check(target, Command(f"make {target}"))


def _is_plain(path: str) -> bool:
    """Whether the file can name it as it is."""
    return path.isprintable() and not patterns.problem(path) and not {"*", "?"} & set(path)


_HEAD = """\
# What Parley knows of this project. It is read from HEAD, so commit each change.

# Variables that checks get, although they look secret.
# pass_variables = ["DATABASE_URL"]

# Files that checks may write.
# outputs = ["junit.xml"]"""


def _roles() -> str:
    installed = [harness.name for harness in HARNESSES if shutil.which(harness.program)]
    return "\n".join(
        [
            f"# A role's agent and model. Installed here: {', '.join(installed) or 'none'}.",
            "# [board.worker]  # Also [board.orch] and [board.review].",
            *(f'# agent = "{name}"' for name in installed),
            '# model = "default"',
        ]
    )


def _checks(project: _Project) -> str:
    lines = ["# A plan names a check as check:NAME. Its command may be any command."]
    if not project.checks:
        lines += ["# [checks.test]", '# command = "make test"']
    for name, check in project.checks.items():
        lines += [f"[checks.{name}]", f"command = {_string(check.text)}"]
        if check.directory != ".":
            lines.append(f"directory = {_string(check.directory)}")
        if pairs := [f"{key} = {_string(value)}" for key, value in check.variables.items()]:
            lines.append(f"variables = {{ {', '.join(pairs)} }}")
        lines.append("")
    return "\n".join(lines).rstrip()


def _worktree(project: _Project) -> str:
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = git.names(git.git(project.root, *listing))
    copy = [path for path in ignored if re.fullmatch(_ENV_FILE, path) and _is_plain(path)]
    return "\n".join(
        [
            "[worktree]",
            "# Commands that prepare each new worktree.",
            *(f"# {remark}" for remark in project.remarks),
            f"setup = {_array(project.setup)}",
            "# Ignored files that it gets from your checkout.",
            f"copy = {_array(copy[:_MOST])}",
        ]
    )


def _array(texts: list[str]) -> str:
    items = list(map(_string, texts))
    if len(items) < 2:
        return f"[{''.join(items)}]"
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def _string(text: str) -> str:
    return tomlkit.string(text).as_string()
