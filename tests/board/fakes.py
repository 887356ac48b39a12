"""Quick stand-ins for the agents, scripted by role. tests/real checks what the real ones print.

    agents.script("coordinator", answer(sample.contract("a")))
    agents.script("worker:a", edit({"src/a.txt": "wrong"}), edit({"src/a.txt": "done"}))
    agents.script("reviewer", crash(), bad("a", "src/a.txt"), good())
    agents.script("triage", assign("a"))
    ...
    assert "is not done" in agents.calls("worker:a")[1].stdin

The roles are `coordinator` (plans), `triage` (the coordinator, given blockers), `critic`,
`reviewer`, `worker:UNIT`, and `worker` for every other unit. Each call takes the role's next step,
and the last one repeats. Unscripted, critic and reviewer say GOOD, and the others crash. Any
program can play any role. `claude` and `codex` are there until `install` names others.

Every step takes these options, which act in this order in the agent's working directory:

    wait_for=PATH   first wait until it exists
    files={...}     write these; None deletes one
    sh="..."        run this
    cost=0.01       what it reports, unless it is Codex. Each call uses 1000 tokens in and 100 out.
"""

import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

from tests.support import json_lines, until

_PROGRAM = Path(__file__).with_name("fake_agent.py")


def answer(value, **options):
    """A reader's JSON object, or a worker's last words."""
    return {"end": "answer", "answer": value, **options}


def good(*suggestions, **options):
    return answer({"verdict": "GOOD", "blockers": [], "suggestions": suggestions}, **options)


def bad(unit, path, problem="It is wrong.", **options):
    blocker = {"unit": unit, "path": path, "problem": problem}
    return answer({"verdict": "BAD", "blockers": [blocker], "suggestions": []}, **options)


def assign(*units, **options):
    """Triage: the first blocker goes to the first unit, and so on."""
    repairs = [{"blocker": number, "unit": unit} for number, unit in enumerate(units, 1)]
    return answer({"repairs": repairs}, **options)


def edit(files, say="Done.", **options):
    return answer(say, files=files, **options)


def no_answer(**options):
    """It exits 0, without an object."""
    return {"end": "no_answer", **options}


def http_error(status, **options):
    """`words="..."` are what the program says of it."""
    return {"end": "http_error", "status": status, **options}


def outage(**options):
    return http_error(None, words="Connection refused", **options)


def rate_limit(**options):
    return http_error(429, **options)


def crash(**options):
    return {"end": "crash", **options}


def hang(**options):
    """It never ends, ignores TERM, and has such a child in another session. See `Agents.hung`."""
    return {"end": "hang", **options}


class Agents:
    def __init__(self, directory):
        """Put `self.bin` on PATH."""
        self.directory = Path(directory)
        self.bin = self.directory / "bin"
        self.bin.mkdir(parents=True)
        self.install("claude", "codex")
        self._roles, self._rules, self._refused = {}, [], []
        self.script("critic", good())
        self.script("reviewer", good())

    def install(self, *names):
        """These programs, and no others."""
        for earlier in self.bin.iterdir():
            earlier.unlink()
        for name in names:
            command = shlex.join([sys.executable, "-IS", str(_PROGRAM), str(self.directory), name])
            (self.bin / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.bin / name).chmod(0o755)

    def script(self, role, *steps):
        """Replaces the role's steps. Its next call takes the first."""
        self._roles[role] = {"steps": steps, "after": len(self.calls())}
        self._save()

    def rule(self, role, step, *, prompt="", holds=None):
        """Take `step` whenever the prompt has this text and each file in `holds` has its text.

        The first rule that fits goes before the script. Rules count no calls, so a run that is
        killed and resumed gets the same answers.
        """
        self._rules.append({"role": role, "step": step, "prompt": prompt, "holds": holds or {}})
        self._save()

    def refuse(self, *models):
        """The provider knows none of these. A call for one takes no step."""
        self._refused = models
        self._save()

    def calls(self, role=None):
        """Those begun so far.

        Each has `role`, `program`, `model`, `argv`, `stdin`, `env`, `cwd`, `pid`, `thread` and
        `resumed`.
        """
        calls = [SimpleNamespace(**each) for each in self._read("calls.jsonl")]
        return [each for each in calls if role in (None, each.role, each.role.partition(":")[0])]

    def hung(self, count=1):
        """Waits until that many calls hang. Returns their pids and their children's."""
        until(lambda: len(self._read("hung.jsonl")) >= count, "an agent to hang")
        return [pid for pids in self._read("hung.jsonl") for pid in pids]

    def close(self):
        """Hanging agents end when this file goes."""
        (self.directory / "script.json").unlink()

    def _read(self, name):
        path = self.directory / name
        return json_lines(path.read_text().rpartition("\n")[0]) if path.exists() else []

    def _save(self):
        scratch = self.directory / "script.new"
        script = {"roles": self._roles, "rules": self._rules, "refused": self._refused}
        scratch.write_text(json.dumps(script, default=str))
        scratch.replace(self.directory / "script.json")
