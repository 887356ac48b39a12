"""The skill that tells an agent when and how to start the board."""

import os
from importlib.resources import files

from parley_client.harnesses.configuring import OwnFile

# A harness may show the model only the name. Plain `build-it-out` may be another tool's skill.
_PATH = ("skills", "parley-build-it-out", "SKILL.md")


def skill(directory: str) -> list[OwnFile]:
    """For the harness configured in `directory`. None where the board does not run."""
    content = files("parley_client.harnesses.configuring").joinpath("skill.md").read_text("utf-8")
    file = OwnFile(os.path.join(directory, *_PATH), content, "the skill for build-it-out")
    return [file] if os.name == "posix" else []
