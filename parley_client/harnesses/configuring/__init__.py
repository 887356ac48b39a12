"""What a harness's `setup` module says, as data. The rest of this package turns that into edits."""

import shutil
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from parley_client.harnesses.locations import real_path
from parley_client.store.home import Store

# All that is pre-approved: these read or append, and neither delete nor start anything.
# Not `status`, which runs git in whatever repository its caller has prepared.
MESSAGING_COMMANDS = (
    "join",
    "leave",
    "handoff",
    "whoami",
    "prompt",
    "inbox",
    "send",
    "recv",
    "tasks",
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
CHANNEL_TOOLS = (
    "join",
    "send",
    "recv",
    "members",
    "inbox",
    "leave",
    "search",
    "log",
    "tasks",
    "release",
    "handoff",
)
# Listed only where there is a team. They run nothing that their caller chose: see `team.errands`.
TEAM_TOOLS = ("lane_commit", "lane_submit", "lane_update", "lane_show", "lane_review")
MCP_TOOLS = (*CHANNEL_TOOLS, *TEAM_TOOLS)
# In seconds: the longest that a tool waits. A harness's timeout must be longer.
MCP_LONGEST_WAIT = 600
# The two ways in which an agent uses a channel.
COMMANDS, TOOLS = "commands", "tools"


class Site(NamedTuple):
    """This installation of Parley. Both paths are absolute."""

    command: str
    store: str

    def is_store(self, parley_home: str) -> bool:
        """Whether that value of PARLEY_HOME leads to this store."""
        return Store(self.store).is_at(real_path(parley_home.strip() or "~/.parley"))


class Item(NamedTuple):
    """The list under `keys` must hold `value`."""

    keys: tuple[str, ...]
    value: Any


class Value(NamedTuple):
    """`keys` must lead to `value`, or to a value of the user's that `suffices`."""

    keys: tuple[str, ...]
    value: Any
    suffices: Callable[[Any], bool] = lambda _: False
    widens: bool = False
    """A word where a table is needed is short for {"*": word}, and is written out so."""
    before: str | None = None
    """A key of the user's in the same table, which must stay after it."""


class SharedFile(NamedTuple):
    """The user's JSON or TOML file. `wanted` gets its content without what set-up has added."""

    path: str
    wanted: Callable[[dict[str, Any]], Sequence[Item | Value]]
    comments: bool = False
    """The harness allows comments and trailing commas in this JSON."""
    optional: bool = False
    """The harness is woken without it, so set-up goes on if it cannot be changed."""


class OwnFile(NamedTuple):
    """A file that holds nothing but ours."""

    path: str
    content: str
    purpose: str


class Obstacle(NamedTuple):
    """Something of the user's that is in Parley's way. Only the user may change it."""

    detail: str
    fix: str
    refuses: tuple[str, ...] = ()
    """COMMANDS or TOOLS, if no conversation can be had with them."""
    only_with: str = ""
    """The profile or agent in which it applies, if a session does not start with that."""


def refused(way: str, names: Collection[str]) -> tuple[str, ...]:
    """For `Obstacle.refuses`, where these commands or tools are refused."""
    return (way,) if {"join", "send", "recv"}.intersection(names) else ()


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
