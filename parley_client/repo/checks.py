"""Runs a project's own commands in a work tree: those that prepare it, and those that verify it.

The board's gate, the lane's gate and every set-up go through here, so they agree on what a command
may see. What a failure means, and whether the command changed the tree, is for the caller to judge.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.repo import environments, python_imports, runner
from parley_client.repo.commands import Command

# In a shell command, such a word may be a program of a Python environment outside the tree.
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s;&|('"])/[^\s;&|)'"]+""")


@attrs.frozen
class Check:
    """One command that was run."""

    text: str
    argv: list[str]
    done: runner.Finished
    removed: list[str] = attrs.Factory(list)
    """The names of our own variables that it did not get."""
    directory: str = "."
    obstacle: str = ""
    """What is wrong with its directory, if that kept it from starting."""

    @property
    def started(self) -> bool:
        return self.done.code not in (runner.NOT_FOUND, runner.NOT_RUNNABLE) or self.done.timed_out

    @property
    def failure(self) -> str:
        """How it failed, as a clause."""
        how = "timed out" if self.done.timed_out else f"exited with {self.done.code}"
        where = "" if self.directory == "." else f" in {self.directory}"
        return f"`{self.text}`{where} {how}"


class Unsound(ParleyError):
    """The command `text` was not run, since it might have tested other code than the tree's."""

    def __init__(self, text: str, cause: ParleyError) -> None:
        super().__init__(cause.code, cause.message)
        self.text = text


@attrs.define
class Checks:
    """Each method runs commands in order, and returns the first that fails, or None.

    A command that is given as bare text gets no shell.
    """

    directory: Path
    timeout: float
    """For each command."""
    records: Path
    """As for `runner.run`."""
    limit: int = runner.OUTPUT_LIMIT
    scratch: Path | None = None
    """Where bytecode goes for the time being. By default, the system's temporary directory."""
    pass_variables: Sequence[str] = ()
    """Kept for a check, although they look secret."""
    withheld: Sequence[str] = ()
    """Variables of ours that no command gets, whatever is passed."""
    adapt: Callable[[dict[str, str]], dict[str, str]] = dict
    """Fits an environment to this tree. A command's own variables are set afterwards."""
    ran: list[Check] = attrs.Factory(list)
    """All so far, the failed one included."""

    async def set_up(
        self, commands: Iterable[Command | str], *, with_credentials: bool
    ) -> Check | None:
        """A private registry needs the user's credentials, and unread code must not get them."""
        with self._without_secrets(passed=()) as plain:
            base = environments.for_agent() if with_credentials else plain
            for command in map(Command.of, commands):
                if failed := await self._run(command, self._environment(command, base)):
                    return failed
        return None

    async def verify(
        self, commands: Iterable[Command | str], *, checkout: Path, setup_option: str
    ) -> Check | None:
        """`checkout` is the user's own. Raises Unsound: see `python_imports.confined`."""
        with self._without_secrets(self.pass_variables) as base:
            for command in map(Command.of, commands):
                env = self._environment(command, base)
                env = await self._confined(command, env, checkout, setup_option)
                if failed := await self._run(command, env):
                    return failed
        return None

    @contextmanager
    def _without_secrets(self, passed: Sequence[str]) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(prefix="parley-", dir=self.scratch) as bytecode:
            yield environments.for_command(Path(bytecode), passed=passed)

    def _environment(self, command: Command, base: Mapping[str, str]) -> dict[str, str]:
        """Anew for each command, since the one before may have made a virtual environment."""
        passed = {name: os.environ[name] for name in command.pass_variables if name in os.environ}
        env = {
            name: value for name, value in {**base, **passed}.items() if name not in self.withheld
        }
        return self.adapt(env) | command.variables

    async def _confined(
        self, command: Command, env: dict[str, str], checkout: Path, setup_option: str
    ) -> dict[str, str]:
        if checkout == self.directory:
            return env
        program, *arguments = command.argv
        if "/" in program:
            program = os.path.join(command.directory, program)
        try:
            return await python_imports.confined(
                [program, *arguments],
                env,
                main=checkout,
                worktree=self.directory,
                setup_option=setup_option,
                others=[] if command.words else _ABSOLUTE_PATH.findall(command.text),
            )
        except ParleyError as error:
            raise Unsound(command.text, error) from error

    async def _run(self, command: Command, env: Mapping[str, str]) -> Check | None:
        argv, cwd, obstacle = command.argv, self.directory / command.directory, ""
        if not Path(os.path.realpath(cwd)).is_relative_to(self.directory.resolve()):
            obstacle = f"its directory {command.directory} leads out of the tree"
        elif command.directory != "." and not cwd.is_dir():
            obstacle = f"there is no directory {command.directory}"
        if obstacle:
            said = os.fsencode(f"Could not start {argv[0]!r}: {obstacle}\n")
            done = runner.Finished(runner.NOT_RUNNABLE, b"", said, 0.0)
        else:
            done = await runner.run(
                argv, cwd=cwd, env=env, timeout=self.timeout, limit=self.limit, records=self.records
            )
        removed = sorted(os.environ.keys() - env.keys())
        self.ran.append(Check(command.text, argv, done, removed, command.directory, obstacle))
        return None if done.ok else self.ran[-1]
