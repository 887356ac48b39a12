"""`parley daemon`."""

from collections.abc import Callable

from parley_client.admin import daemon
from parley_client.admin.service import manager_for
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.store.home import Store


def daemon_start(run: Invocation) -> None:
    _report(run, daemon.start)


def daemon_stop(run: Invocation) -> None:
    _report(run, daemon.stop)


def daemon_restart(run: Invocation) -> None:
    _report(run, daemon.restart)


def daemon_status(run: Invocation) -> None:
    _report(run, daemon.status)


def declare_daemon_install(parser: Parser) -> None:
    parser.flag("--dry-run", help="only print the service's file")


def daemon_install(run: Invocation) -> None:
    args = run.args
    manager = manager_for(Store())
    definition = manager.definition()
    data = {"service": manager.kind, "path": manager.path, "content": definition}
    if args.dry_run:
        run.output.result(data, definition.rstrip("\n"))
        run.output.note("dry_run", f"{manager.path} was not written (dry run).")
        return
    status = daemon.install(manager, definition)
    run.output.result(data, f"Installed {manager.path}\n{_describe(status)}")
    if manager.kind == "systemd":
        run.output.note("linger", "To keep it running after you log out: loginctl enable-linger")


def declare_daemon_uninstall(parser: Parser) -> None:
    parser.flag("--dry-run", help="only name the file that would be removed")


def daemon_uninstall(run: Invocation) -> None:
    args = run.args
    manager = manager_for(Store())
    if not manager.is_installed():
        run.output.note("unchanged", f"No service is installed for {manager.store.path}.")
        return
    if not args.dry_run:
        daemon.uninstall(manager)
    text = "Would stop the daemon and remove" if args.dry_run else "Stopped the daemon and removed"
    run.output.result({"service": manager.kind, "path": manager.path}, f"{text} {manager.path}")


def declare_daemon_logs(parser: Parser) -> None:
    parser.add(
        "-n", "--limit", type=int, default=50, metavar="N", help="lines (default 50; 0: all)"
    )
    parser.flag("-f", "--follow", help="keep printing new lines")


def daemon_logs(run: Invocation) -> None:
    args = run.args
    if args.limit < 0:
        raise ParleyError("usage", "--limit cannot be negative.")
    run.expect_to_wait("end" if args.follow else "go_on")
    line = None
    for line in daemon.logs(Store(), args.limit, follow=args.follow):
        run.output.result({"line": line}, line)
    if line is None:
        run.output.note("no_log", "The daemon has logged nothing yet.")


def _report(run: Invocation, action: Callable[[Store], daemon.Status]) -> None:
    status = action(Store())
    run.output.result(status, _describe(status))


def _describe(status: daemon.Status) -> str:
    text = "parleyd is not running; commands use the files directly."
    if status["pid"]:
        text = f"parleyd {status['version']} is running: pid {status['pid']}, {status['socket']}"
        if status["problem"]:
            text += f"\nCommands use the files directly, because {status['problem']}."
    elif status["running"]:
        text = "parleyd is starting or stopping; commands use the files directly."
    if status["service"]:
        text += f"\nIt starts at login ({status['service']})."
    return text
