"""Every command. Its module is loaded, and its parser built, only when it runs.

A command is two functions in one module. `NAME(run)` is its action, and `declare_NAME(parser)`
adds its arguments, if it has any beyond the global ones.
"""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from parley_client.harnesses.table import HARNESSES

if TYPE_CHECKING:
    from parley_client.cli.invocation import Invocation
    from parley_client.cli.parser import Parser


class Command(NamedTuple):
    action: str
    """The function's dotted name within this package."""
    summary: str
    example: str
    local: bool = False
    """It works on this machine's files, and so is refused under PARLEY_SOCKET."""
    on_windows: bool = True
    allows_missing_channel: bool = False
    """It takes a channel that does not exist for an empty one, so a note must say which it is."""

    def declare(self, parser: "Parser") -> None:
        module, name = self._load()
        if declare := getattr(module, f"declare_{name}", None):
            declare(parser)

    def run(self, invocation: "Invocation") -> None:
        module, name = self._load()
        getattr(module, name)(invocation)

    def _load(self) -> tuple[object, str]:
        module, _, name = self.action.rpartition(".")
        return import_module(f"parley_client.cli.{module}"), name


COMMANDS = {
    "team up": Command(
        "team.starting.team_up",
        "Start a team of agents in tmux, or what is missing of it",
        '"Add a cart" --roles lead=claude,api=codex',
        local=True,
        on_windows=False,
    ),
    "team down": Command(
        "team.ending.team_down",
        "End a team, and keep the work that has not landed",
        "",
        local=True,
        on_windows=False,
    ),
    "team add": Command(
        "team.starting.team_add",
        "Start one more agent in a team",
        "docs --agent pi --worktree",
        local=True,
        on_windows=False,
    ),
    "team restart": Command(
        "team.starting.team_restart",
        "Give a role a new session, through a hand-over",
        "api --agent claude",
        local=True,
        on_windows=False,
    ),
    "team attach": Command(
        "team.windows.team_attach",
        "Go to a team's tmux session, or to a role's window",
        "shop api",
        local=True,
        on_windows=False,
    ),
    "team run": Command(
        "team.windows.team_run",
        "Run one role's agent in this terminal",
        "shop api",
        local=True,
        on_windows=False,
    ),
    "join": Command(
        "messaging.membership.join", "Claim a role on a channel", "review-xyzab --as author"
    ),
    "leave": Command("messaging.membership.leave", "Vacate your role", "review-xyzab --as author"),
    "handoff": Command(
        "messaging.handing_over.handoff",
        "Vacate a role, with a note for whoever joins it next",
        'review-xyzab --as author -m "The parser is done; its tests are not."',
    ),
    "whoami": Command(
        "messaging.membership.whoami", "List the roles that this session holds", "--json"
    ),
    "inbox": Command(
        "messaging.inbox.inbox", "Count this session's unread messages, on all channels", ""
    ),
    "send": Command(
        "messaging.sending.send",
        "Send a message",
        "review-xyzab --as author --to reviewer <<'EOF'\nPlease review `parser.py`.\nEOF",
    ),
    "recv": Command(
        "messaging.receiving.recv",
        "Read your messages after a checkpoint",
        "review-xyzab --as reviewer --last-seen 0",
    ),
    "drop": Command(
        "messaging.deleting.drop",
        "Retract a message",
        "review-xyzab --as author --seq 4 --yes",
        allows_missing_channel=True,
    ),
    "status": Command(
        "messaging.status.status",
        "Show what needs you, and what each role is doing",
        "review-xyzab",
        allows_missing_channel=True,
    ),
    "tasks": Command(
        "messaging.tasks.tasks",
        "List the tasks that are not done",
        "review-xyzab --all",
        allows_missing_channel=True,
    ),
    "tasks release": Command(
        "messaging.tasks.tasks_release",
        "Reopen a task, so that another role can claim it",
        "review-xyzab 7 --as author",
    ),
    "members list": Command(
        "messaging.membership.members_list",
        "List a channel's roles",
        "review-xyzab",
        allows_missing_channel=True,
    ),
    "members wait": Command(
        "messaging.membership.members_wait",
        "Wait until roles have joined, or are in a state",
        "review-xyzab reviewer --timeout 60",
        allows_missing_channel=True,
    ),
    "members remove": Command(
        "messaging.membership.members_remove",
        "Remove a member, as the owner",
        "review-xyzab tester --as author",
    ),
    "messages log": Command(
        "messaging.history.messages_log",
        "Preview recent messages",
        "review-xyzab --limit 20",
        allows_missing_channel=True,
    ),
    "messages show": Command(
        "messaging.history.messages_show", "Print one message in full", "review-xyzab 12"
    ),
    "messages search": Command(
        "messaging.search.messages_search",
        "Find messages by their text",
        '"timed out" --limit 5',
        allows_missing_channel=True,
    ),
    "messages export": Command(
        "messaging.export.messages_export",
        "Print a channel as Markdown",
        "review-xyzab > review.md",
        allows_missing_channel=True,
    ),
    "channels list": Command(
        "messaging.channels.channels_list", "List the channels, with unread counts", "--json"
    ),
    "watch": Command(
        "messaging.watch.watch",
        "Follow channels live, search and answer, in a terminal",
        "review-xyzab --as maria",
    ),
    "admin prune": Command(
        "messaging.deleting.admin_prune", "Delete idle or named channels", "--days 60 --dry-run"
    ),
    "board init": Command(
        "board.init.board_init",
        "Draft parley.toml, with this project's checks and set-up",
        "--project .",
        local=True,
        on_windows=False,
    ),
    "board run": Command(
        "board.runs.board_run",
        "Take a task to reviewed, gated changes (also `build-it-out`)",
        '"Add a --quiet flag" --project . --trusted-task',
        local=True,
        on_windows=False,
    ),
    "board validate": Command(
        "board.inspection.board_validate",
        "Check a contract",
        "contract.json",
        local=True,
        on_windows=False,
    ),
    "board resume": Command(
        "board.runs.board_resume",
        "Continue a run that was interrupted or paused",
        "RUN",
        local=True,
        on_windows=False,
    ),
    "board status": Command(
        "board.inspection.board_status", "List runs", "--json", local=True, on_windows=False
    ),
    "board show": Command(
        "board.inspection.board_show",
        "Print a run's steps, evidence and cost",
        "RUN",
        local=True,
        on_windows=False,
    ),
    "board verify": Command(
        "board.inspection.board_verify",
        "Recheck every hash of a run",
        "RUN",
        local=True,
        on_windows=False,
    ),
    "board undo": Command(
        "board.runs.board_undo", "Take back a run's changes", "RUN", local=True, on_windows=False
    ),
    "board deliver": Command(
        "board.delivery.board_deliver",
        "Submit a GOOD run to the lane as a new branch",
        "RUN --branch quiet-flag",
        local=True,
        on_windows=False,
    ),
    "lane init": Command(
        "lane.setup.lane_init",
        "Write the lane's policy",
        '--gate "make test" --hook',
        local=True,
        on_windows=False,
    ),
    "lane submit": Command(
        "lane.queue.lane_submit",
        "Queue a branch's tip for landing",
        "fix-parser --as worker",
        local=True,
        on_windows=False,
    ),
    "lane cancel": Command(
        "lane.queue.lane_cancel", "Withdraw a delivery", "fix-parser", local=True, on_windows=False
    ),
    "lane review": Command(
        "lane.queue.lane_review",
        "Record a verdict on a delivery",
        "fix-parser --as reviewer --approve",
        local=True,
        on_windows=False,
    ),
    "lane land": Command(
        "lane.land.lane_land",
        "Gate the ready deliveries, move main and push",
        "--watch",
        local=True,
        on_windows=False,
    ),
    "lane requeue": Command(
        "lane.requeue.lane_requeue",
        "Take unpushed landings back into the queue",
        "",
        local=True,
        on_windows=False,
    ),
    "lane respin": Command(
        "lane.queue.lane_respin",
        "Archive a delivery and brief a fresh worker",
        'fix-parser --why "The API changed"',
        local=True,
        on_windows=False,
    ),
    "lane release": Command(
        "lane.release.lane_release",
        "Run the full gate on main, and store a receipt",
        "",
        local=True,
        on_windows=False,
    ),
    "lane status": Command(
        "lane.queue.lane_status",
        "Show the queue, and what each delivery waits for",
        "--json",
        local=True,
        on_windows=False,
    ),
    "lane audit": Command(
        "lane.audit.lane_audit",
        "Check branches, worktrees, main and the remote",
        "--json",
        local=True,
        on_windows=False,
    ),
    "lane reserve": Command(
        "lane.reservations.lane_reserve",
        "Be the one editor of a file until you land",
        "schema.sql --as worker",
        local=True,
        on_windows=False,
    ),
    "lane unreserve": Command(
        "lane.reservations.lane_unreserve",
        "Give up reservations",
        "schema.sql --as worker",
        local=True,
        on_windows=False,
    ),
    "lane guard": Command(
        "lane.setup.lane_guard",
        "Let only the lane move main, with a git hook",
        "install",
        local=True,
        on_windows=False,
    ),
    "daemon start": Command(
        "admin.daemon.daemon_start", "Start the daemon in the background", "", local=True
    ),
    "daemon stop": Command("admin.daemon.daemon_stop", "Stop the daemon", "", local=True),
    "daemon restart": Command(
        "admin.daemon.daemon_restart", "Stop the daemon and start it again", "", local=True
    ),
    "daemon status": Command(
        "admin.daemon.daemon_status", "Say whether the daemon is running", "--json", local=True
    ),
    "daemon logs": Command(
        "admin.daemon.daemon_logs", "Print the daemon's log", "--follow", local=True
    ),
    "daemon install": Command(
        "admin.daemon.daemon_install",
        "Run the daemon as a service, from login",
        "--dry-run",
        local=True,
    ),
    "daemon uninstall": Command(
        "admin.daemon.daemon_uninstall", "Stop the service and remove it", "", local=True
    ),
    "connect": Command(
        "admin.connect.connect",
        "Keep a link to the daemon on another machine",
        "me@desktop",
        on_windows=False,
    ),
    "setup": Command(
        "admin.setup.setup",
        "Configure the installed coding agents for Parley",
        "--dry-run",
    ),
    "doctor": Command(
        "admin.doctor.doctor",
        "Check the store, the daemon and each coding agent",
        "--json",
        local=True,
    ),
    "prompt": Command(
        "messaging.prompt.prompt",
        "Print this session's briefing, or an orientation to paste into an agent",
        "review-xyzab --as a --with b,c",
    ),
    "integrations mcp": Command("admin.integrations.integrations_mcp", "Run the MCP server", ""),
    "integrations remind": Command(
        "messaging.prompt.remind", "Answer a harness's hook with the session's briefing", ""
    ),
    "integrations approve": Command(
        "admin.integrations.approve", "Answer a harness's hook that asks before a tool", "HARNESS"
    ),
    **{
        f"integrations {harness.name}": Command(
            "admin.integrations.bridge",
            f"Run the bridge that wakes {harness.title}",
            "--sid ID",
        )
        for harness in HARNESSES
        if harness.bridge
    },
    "completion": Command(
        "admin.completion.completion", "Print a shell's completion script", "bash"
    ),
    "demo": Command("admin.demo.demo", "Run a short exchange in a throwaway store", ""),
}
