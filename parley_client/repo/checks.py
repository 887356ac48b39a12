"""Runs a project's own commands in a work tree: those that prepare it, and those that verify it.

The board's gate, the lane's gate and every set-up go through here, so they agree on what a command
may see. What a failure means, and whether the command changed the tree, is for the caller to judge.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.repo import commands, environments, python_imports, runner


@attrs.frozen
class Check:
    """One command that was run."""

    text: str
    argv: list[str]
    done: runner.Finished

    @property
    def started(self) -> bool:
        return self.done.code not in (runner.NOT_FOUND, runner.NOT_RUNNABLE) or self.done.timed_out

    @property
    def failure(self) -> str:
        """How it failed, as a clause."""
        how = "timed out" if self.done.timed_out else f"exited with {self.done.code}"
        return f"`{self.text}` {how}"


class Unsound(ParleyError):
    """The command `text` was not run, since it might have tested other code than the tree's."""

    def __init__(self, text: str, cause: ParleyError) -> None:
        super().__init__(cause.code, cause.message)
        self.text = text


@attrs.define
class Checks:
    """Each method runs commands in order, and returns the first that fails, or None."""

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
    ran: list[Check] = attrs.Factory(list)
    """All so far, the failed one included."""

    async def set_up(self, texts: Iterable[str], *, with_credentials: bool) -> Check | None:
        """A private registry needs the user's credentials, and unread code must not get them."""
        with self._without_secrets() as plain:
            env = environments.for_agent() if with_credentials else plain
            for text in texts:
                if failed := await self._run(text, env):
                    return failed
        return None

    async def verify(
        self, texts: Iterable[str], *, checkout: Path, setup_option: str
    ) -> Check | None:
        """`checkout` is the user's own. Raises Unsound: see `python_imports.confined`."""
        with self._without_secrets() as plain:
            for text in texts:
                env = await self._confined(text, plain, checkout, setup_option)
                if failed := await self._run(text, env):
                    return failed
        return None

    @contextmanager
    def _without_secrets(self) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(prefix="parley-", dir=self.scratch) as bytecode:
            yield environments.for_command(Path(bytecode))

    async def _confined(
        self, text: str, env: dict[str, str], checkout: Path, setup_option: str
    ) -> dict[str, str]:
        if checkout == self.directory:
            return env
        argv = commands.split(text)
        try:
            return await python_imports.confined(
                argv, env, main=checkout, worktree=self.directory, setup_option=setup_option
            )
        except ParleyError as error:
            raise Unsound(text, error) from error

    async def _run(self, text: str, env: Mapping[str, str]) -> Check | None:
        argv = commands.split(text)
        done = await runner.run(
            argv,
            cwd=self.directory,
            env=env,
            timeout=self.timeout,
            limit=self.limit,
            records=self.records,
        )
        self.ran.append(Check(text, argv, done))
        return None if done.ok else self.ran[-1]
