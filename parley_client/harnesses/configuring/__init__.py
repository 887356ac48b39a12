"""What a harness's `setup` module says, as data. The rest of this package turns that into edits."""

import shutil
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

# All that is pre-approved: these read or append, and neither delete nor start anything.
MESSAGING_COMMANDS = (
    "join",
    "leave",
    "whoami",
    "inbox",
    "send",
    "recv",
    "members list",
    "members wait",
    "messages log",
    "messages show",
    "messages search",
    "messages export",
    "channels list",
)
# The MCP server's name, arguments and tools. The tools are pre-approved like the commands.
MCP_NAME = "parley"
MCP_ARGUMENTS = ["integrations", "mcp"]
MCP_TOOLS = ("join", "send", "recv", "members", "inbox", "leave", "search", "log")
# In seconds: the longest that a tool waits. A harness's timeout must be longer.
MCP_LONGEST_WAIT = 600


class Site(NamedTuple):
    """This installation of Parley. Both paths are absolute."""

    command: str
    store: str


class Item(NamedTuple):
    """The list under `keys` must hold `value`."""

    keys: tuple[str, ...]
    value: str


class Value(NamedTuple):
    """`keys` must lead to `value`, or to a value of the user's that `suffices`."""

    keys: tuple[str, ...]
    value: Any
    suffices: Callable[[Any], bool] = lambda _: False


class SharedFile(NamedTuple):
    """The user's JSON or TOML file. `wanted` gets its present content."""

    path: str
    wanted: Callable[[dict[str, Any]], Sequence[Item | Value]]
    obstacles: Callable[[dict[str, Any]], Sequence["Obstacle"]] = lambda _: ()


class OwnFile(NamedTuple):
    """A file that holds nothing but ours."""

    path: str
    content: str
    purpose: str


class Obstacle(NamedTuple):
    """Something of the user's that is in Parley's way. Only the user may change it."""

    detail: str
    fix: str


class Setup(Protocol):
    """A harness's `setup` module."""

    OLDEST_TESTED: str
    STATE_VARIABLES: tuple[str, ...]
    """They name the directories in which the program writes, even for `--version`."""
    NOTES: tuple[str, ...]
    """What the user should know before agreeing."""

    def directory(self) -> str:
        """Where its configuration is."""

    def files(self, site: Site) -> Sequence[SharedFile | OwnFile]: ...


def setup_of(wake: str) -> Setup:
    return cast(Setup, import_module(f"parley_client.harnesses.{wake}.setup"))


def runs_parley(server: Any, *arguments: list[str]) -> bool:
    """Whether a user's own entry for an MCP server works, and starts with one of `arguments`."""
    match server:
        case {"command": str(command), "args": list(args)}:
            return args[:2] in arguments and shutil.which(command) is not None
    return False
