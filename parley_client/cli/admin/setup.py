"""`parley setup`."""

from parley_client.admin.doctor import installation
from parley_client.admin.setup import Plan, carry_out, make_plan, obstacles_for
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.harnesses.configuring import setup_of
from parley_client.harnesses.table import BY_NAME
from parley_client.store.daemon_record import daemon_lock
from parley_client.store.home import Store

_CHOICES = ", ".join(sorted(BY_NAME))


def declare_setup(parser: Parser) -> None:
    parser.add("harness", nargs="*", type=str.lower, help=f"{_CHOICES} (default: those installed)")
    parser.flag("--dry-run", help="only show the changes")
    parser.flag("--remove", help="take out what setup added; the store stays")
    parser.flag("-y", "--yes", help="do not ask")


def setup(run: Invocation) -> None:
    args = run.args
    store, note = Store(), run.output.note
    plan = make_plan(store, args.harness, remove=args.remove)
    show_plan(run, store, plan, remove=args.remove)
    pending = plan.creates_store or plan.changes()
    if pending and not args.dry_run and not run.confirm("Make these changes?"):
        return
    if not args.dry_run:
        carry_out(store, args.harness, plan, remove=args.remove)
    if not pending:
        note("unchanged", "Nothing to change.")
    elif args.dry_run:
        note("dry_run", "Nothing was changed (dry run).")
    else:
        note("done", "Done. Sessions that are open now need a restart.")
    if args.remove or args.dry_run:
        return
    for finding in installation.command():
        note("not_on_path", f"{finding.detail} {finding.fix}")
    if run.router().store is None:
        note("remote", "Start each agent with PARLEY_SOCKET set, so that its bridge uses it too.")
    elif not daemon_lock(store).is_taken():
        note(
            "no_daemon",
            "A sandboxed sender needs the daemon to wake anyone. Run it from each login with "
            "`parley daemon install`, or just now with `parley daemon start`.",
        )


def show_plan(run: Invocation, store: Store, plan: Plan, *, remove: bool) -> None:
    def show(wake: str | None, path: str, changes: list[str]) -> None:
        heading = f"{BY_NAME[wake].title if wake else 'Store'}: {path}"
        data = {"harness": wake, "path": path, "changes": changes}
        run.output.result(data, "\n  ".join([heading, *changes]))

    if plan.creates_store:
        show(None, store.path, ["create it, private to you"])
    if not plan.edits:
        run.output.note("no_harness", f"Found no coding agent. To name one: {_CHOICES}.")
    for wake, edits in plan.edits.items():
        changed = [each for each in edits if each.changes]
        for each in changed:
            show(wake, each.path, each.changes)
        if changed and not remove:
            for text in setup_of(wake).NOTES:
                run.output.note(f"about_{wake}", text, harness=wake)
        if remove:
            obstacles = [obstacle for each in edits for obstacle in each.obstacles]
        else:
            obstacles = [each for each in obstacles_for(store, wake, edits) if not each.only_with]
        for obstacle in obstacles:
            run.output.note("obstacle", f"{obstacle.detail} {obstacle.fix}", harness=wake)
