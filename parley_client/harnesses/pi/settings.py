"""Pi's settings in effect, and what in them keeps commands or wakes from working."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from parley_client.harnesses.configuring import COMMANDS, TOOLS, Obstacle, Site
from parley_client.harnesses.configuring.layers import (
    Layer,
    Layers,
    Reader,
    project_directories,
    quoted,
    strings,
)
from parley_client.harnesses.locations import real_path
from parley_client.harnesses.pi import setup

_SHELLS = {"bash", "powershell"}


def obstacles(site: Site, reader: Reader) -> Iterator[Obstacle]:
    user = reader.layer(os.path.join(setup.directory(), "settings.json"))
    trusted = [each for each in project_directories()[-1:] if _is_trusted(reader, user, each)]
    project = [reader.layer(os.path.join(each, ".pi", "settings.json")) for each in trusted]
    settings = Layers([user, *project])
    if entry := _exclusion(strings(user.data.get("extensions"))):
        yield Obstacle(
            f"extensions has {quoted(entry)} in {user.path}, so Pi does not load Parley's "
            "extension and cannot be woken.",
            "Take that entry out, or turn the extension on with `pi config`.",
        )
    if path := _without_shell(settings):
        yield Obstacle(
            f"defaultTools in {path} leaves Pi no shell tool, so it runs no `parley` command.",
            'Put "+bash" last in that list, or start Pi with `--tools +bash`.',
            (COMMANDS, TOOLS),
        )
    shell, path = settings.get(str, "shellPath")
    if shell and not os.path.exists(real_path(shell)):
        detail = f"shellPath in {path} names no file, so Pi runs no command."
        yield Obstacle(detail, "Correct it, or take it out.", (COMMANDS, TOOLS))


def _is_trusted(reader: Reader, user: Layer, directory: str) -> bool:
    decisions = reader.layer(os.path.join(setup.directory(), "trust.json")).data
    for each in (directory, *map(str, Path(directory).parents)):
        if isinstance(decisions.get(each), bool):
            return bool(decisions[each])
    return user.data.get("defaultProjectTrust") == "always"


def _exclusion(entries: list[str]) -> str | None:
    """`-path` beats `+path`, which beats `!pattern`."""
    path = Path(setup.extension_path())
    exact = (path.as_posix(), path.relative_to(setup.directory()).as_posix())

    def naming(sign: str) -> list[str]:
        return [
            each for each in entries if each[:1] == sign and each[1:].removeprefix("./") in exact
        ]

    patterns = [
        each
        for each in entries
        if each[:1] == "!" and any(fnmatchcase(name, each[1:]) for name in (*exact, path.name))
    ]
    return next(iter(naming("-") + ([] if naming("+") else patterns)), None)


def _without_shell(settings: Layers) -> str | None:
    """The file that takes the last shell tool away."""
    shells, cause = {"bash"}, None
    for listed, path in settings.each(list, "defaultTools"):
        names = strings(listed)
        if not names or any(name[:1] not in "+-" for name in names):
            shells = _SHELLS.intersection(names)
        for name in names:
            if name[:1] == "+" and name[1:] in _SHELLS:
                shells.add(name[1:])
            elif name[:1] == "-":
                shells.discard(name[1:])
        cause = None if shells else cause or path
    return cause
