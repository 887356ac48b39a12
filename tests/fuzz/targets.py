"""Each target: a check that raises if a property fails on some bytes, and bytes to start from."""

from collections.abc import Callable
from typing import NamedTuple

from tests.fuzz import bridges, documents, rpc, stored


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]


TARGETS = {
    "rpc": Target(rpc.check, rpc.SEEDS),
    "mcp": Target(bridges.check_mcp, bridges.MCP),
    "frames": Target(bridges.check_frames, bridges.FRAMES),
    "index": Target(stored.check_index, stored.TRANSCRIPTS),
    "transcript": Target(stored.check_transcript, stored.TRANSCRIPTS),
    "roster": Target(stored.check_roster, stored.ROSTERS),
    "contract": Target(documents.check_contract, documents.CONTRACTS),
    "verdict": Target(documents.check_verdict, documents.VERDICTS),
    "command": Target(documents.check_command, documents.COMMANDS),
    "policy": Target(documents.check_policy, documents.POLICIES),
    "config": Target(documents.check_config, documents.CONFIGS),
}
