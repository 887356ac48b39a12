"""Copilot's settings in effect, and what in them keeps commands, tools or wakes from working."""

import os
from collections.abc import Iterator

from parley_client.harnesses.configuring import MCP_NAME, TOOLS, Obstacle, Site
from parley_client.harnesses.configuring.layers import (
    Layer,
    Layers,
    Reader,
    at,
    covers,
    main_checkout,
    project_directories,
    strings,
)
from parley_client.harnesses.copilot import setup

TRUSTED = "trustedFolders"

_OF_PROJECT = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
)


def of_user(reader: Reader) -> Layer:
    return reader.layer(setup.path_of("settings.json"), comments=True)


def obstacles(site: Site, reader: Reader) -> Iterator[Obstacle]:
    user = of_user(reader)
    if obstacle := against_extension(user):
        yield obstacle
    roots = [each for each in project_directories()[:1] if is_trusted(reader, each)]
    paths = [os.path.join(root, name) for root in roots for name in _OF_PROJECT]
    settings = Layers([user, *(reader.layer(each, comments=True) for each in paths)])
    disabled, path = settings.get(bool, "disableAllHooks")
    if disabled:
        yield Obstacle(
            f"disableAllHooks is on in {path}, so Copilot CLI asks before Parley's commands and "
            "tools, and a session that asks shows as busy.",
            "Take that out.",
        )
    for name, path in settings.strings("disabledMcpServers"):
        if name == MCP_NAME:
            yield Obstacle(
                f"disabledMcpServers names {MCP_NAME} in {path}, so Copilot CLI has none of "
                "Parley's tools.",
                "Take that entry out.",
                (TOOLS,),
            )


def against_extension(user: Layer, *, flagged: bool = False) -> Obstacle | None:
    """`flagged` says that the session is started with `--experimental`."""
    if not flagged and user.data.get("experimental") is not True:
        cause, fix = "experimental is not on", "Run: copilot config experimental true"
    elif at(user.data, "extensions", "mode") == "disabled":
        cause, fix = "extensions are disabled", "Turn them on with /extensions in Copilot CLI."
    elif f"user:{setup.EXTENSION}" in strings(at(user.data, "extensions", "disabledExtensions")):
        cause, fix = "it is among the disabled", "Turn it on with /extensions in Copilot CLI."
    else:
        return None
    return Obstacle(
        f"Copilot CLI does not load Parley's extension, and cannot be woken: {cause} in "
        f"{user.path}.",
        fix,
    )


def is_trusted(reader: Reader, directory: str) -> bool:
    """A linked worktree has the trust of its repository."""
    state = reader.layer(setup.path_of("config.json"), comments=True)
    folders = [each.value for each in Layers([state, of_user(reader)]).strings(TRUSTED)]
    places = [os.path.realpath(each) for each in (directory, main_checkout(directory))]
    return any(covers(folder, place) for folder in folders for place in places)
