"""`tests/run --fuzz`: each target in turn, in a process of its own. Exits 1 on a finding."""

import argparse
import importlib.util
import re
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

from tests.fuzz.targets import TARGETS
from tests.support import REPOSITORY, World

# One input takes milliseconds, so this is a hang even on a busy machine.
_HANG_SECONDS = 20
_LONGEST_INPUT = 4096


def install_atheris():
    if not importlib.util.find_spec("atheris"):
        project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.run([*pip, *project["optional-dependencies"]["fuzz"]]).returncode:
            sys.exit("Cannot install atheris. It has wheels for only some Pythons and platforms.")


def fuzz(name, seconds, seed, scratch):
    """Reports on one target, and returns whether it held."""
    corpus, finding = scratch / "corpus", scratch / "finding"
    corpus.mkdir()
    for number, data in enumerate(TARGETS[name].seeds):
        (corpus / str(number)).write_bytes(data)
    flags = {
        "max_total_time": seconds,
        "seed": seed,
        "timeout": _HANG_SECONDS,
        "max_len": _LONGEST_INPUT,
        "exact_artifact_path": finding,
        "print_final_stats": 1,
    }
    arguments = [name, corpus, *(f"-{flag}={value}" for flag, value in flags.items())]
    with closing(World(scratch)) as world:
        env = {"PYTHONPATH": REPOSITORY, "TMPDIR": scratch}
        process = world.spawn(
            sys.executable, "-m", "tests.fuzz.engine", *arguments, env=env
        ).process
        log = b"".join(process.communicate()).decode(errors="replace")

    def last(pattern):
        return int(["0", *re.findall(pattern, log)][-1])

    executions, edges = last(r"number_of_executed_units: (\d+)"), last(r" cov: (\d+)")
    held = process.returncode == 0 and executions > 0
    print(f"{name:<12}{executions:>12,}{edges:>8,}  {'ok' if held else 'FINDING'}", flush=True)
    if not held:
        print(re.sub(r"(?m)^(#\d+|INFO:|stat::|WARNING: Failed to find|\t).*\n", "", log))
        if finding.exists():
            print(f"The input to {name}: {finding.read_bytes()!r}\n", flush=True)
    return held


def main():
    parser = argparse.ArgumentParser(prog="tests/run --fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=20, help="for each target (default: 20)")
    parser.add_argument("--seed", type=int, default=0, help="libFuzzer's (default: a new one)")
    args = parser.parse_args()
    if unknown := set(args.targets) - TARGETS.keys():
        parser.error(f"no target {', '.join(sorted(unknown))}; choose from {', '.join(TARGETS)}")
    if args.seconds < 1:
        parser.error("--seconds must be at least 1")
    install_atheris()
    print(f"{'target':<12}{'executions':>12}{'edges':>8}")
    held = []
    for name in args.targets or TARGETS:
        with tempfile.TemporaryDirectory(prefix="parley-fuzz-") as scratch:
            held.append(fuzz(name, args.seconds, args.seed, Path(scratch)))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
