"""Many senders, while the daemon, the index and the disk fail. Exits 1 if a message suffers."""

import argparse
import os
import subprocess
import sys
import tempfile

from tests.soak.campaign import FEWEST_ROUNDS, Campaign
from tests.support import REPOSITORY, World

# Whatever ends the run, its mount and its processes end with it.
PRIVATELY = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")


def main():
    parser = argparse.ArgumentParser(prog="tests/run --soak", description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--processes", type=int, default=16, help="senders (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=48, help="of faults (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="for the messages and the faults")
    parser.add_argument("--inside", metavar="DIR", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.processes < 4 or args.rounds < FEWEST_ROUNDS or args.messages < 100 * args.rounds:
        parser.error(f"it takes 4 processes, {FEWEST_ROUNDS} rounds and 100 messages a round")
    if not args.inside:
        with tempfile.TemporaryDirectory(prefix="soak") as directory:
            command = [*PRIVATELY, sys.executable, "-m", "tests.soak", *sys.argv[1:]]
            env = {"PATH": os.defpath, "TMPDIR": directory, "PYTHONPATH": str(REPOSITORY)}
            return subprocess.call([*command, "--inside", directory], env=env)
    world = World(args.inside)
    world.env["PYTHONPATH"] = str(REPOSITORY)
    os.environ.update(world.env)
    problems = Campaign(world, args.messages, args.processes, args.rounds, args.seed).run()
    print("FAILED: " + "; ".join(problems) if problems else "PASSED")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
