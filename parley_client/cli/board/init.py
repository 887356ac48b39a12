"""`parley board init`."""

import shlex
from pathlib import Path

from parley_client.board import preflight
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.repo import drafting, project_file
from parley_client.repo.project_file import FILE
from parley_client.text.escaping import field


def declare_board_init(parser: Parser) -> None:
    parser.add("--project", metavar="DIR", default=".", help="the git repository (default: here)")
    parser.flag("--dry-run", help="print the draft, and write nothing")


def board_init(run: Invocation) -> None:
    root = preflight.repository(run.args.project)
    file, draft = root / FILE, drafting.draft(root)
    found = project_file.parse(draft.text.encode())
    checks, setup = (
        {name: str(it) for name, it in found.checks.items()},
        list(map(str, found.setup)),
    )
    result = {"file": str(file), "checks": checks, "setup": setup, "text": draft.text}
    if run.args.dry_run:
        run.output.result(result, draft.text.rstrip())
        return
    _write(file, draft.text)
    lines = [f"Drafted {field(str(file))}. None of its commands has been run."]
    lines += [f"  check:{name}  {field(text)}" for name, text in checks.items()]
    lines += [f"  set-up  {field(text)}" for text in setup]
    if not checks:
        lines.append("No tests were recognised, so add a check as its comments show.")
    if draft.install:
        lines.append(
            f"Without --worktrees, checks run here. To prepare for that: {field(draft.install)}"
        )
    go_there = "" if root == Path.cwd() else f"cd {field(shlex.quote(str(root)))} && "
    lines += [
        "Read the file and try its checks. Then commit it, since a run reads it from HEAD:",
        f"  {go_there}git add {FILE} && git commit -m 'Add {FILE}' {FILE}",
        '  build-it-out "YOUR TASK" --dry-run',
    ]
    run.output.result(result, "\n".join(lines))


def _write(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise ParleyError(
            "project_file_exists",
            f"{file} is already there, and is left as it is. To see a draft, add --dry-run.",
        ) from None
