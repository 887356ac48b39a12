"""Where this copy was installed from, and so where to ask for releases and how to upgrade."""

import json
import os
import re
import sys
from importlib import metadata
from typing import Any

_DISTRIBUTION = "parleyd"
_GITHUB = re.compile(
    r"(?:https?|ssh|git)://(?:[^/@]*@)?(?:www\.)?github\.com(?::\d+)?"
    r"/([\w-]+/[\w.-]+?)(?:\.git)?(?:/.*)?",
    re.ASCII | re.IGNORECASE,
)


def read() -> dict[str, Any]:
    """The installer's record of it (PEP 610)."""
    record = metadata.distribution(_DISTRIBUTION).read_text("direct_url.json")
    return dict(json.loads(record or "{}"))


def releases_url(origin: dict[str, Any]) -> str | None:
    found = _GITHUB.fullmatch(origin.get("url", ""))
    return f"https://api.github.com/repos/{found[1]}/releases/latest" if found else None


def upgrade_command(origin: dict[str, Any], tag: str) -> list[str] | None:
    """No command looks our name up in a package index, where it could be a stranger's."""
    url, vcs = origin.get("url", ""), origin.get("vcs_info", {})
    if vcs.get("vcs") == "git":
        source = f"git+{url}@{tag}"
    elif found := _GITHUB.fullmatch(url):
        source = f"git+https://github.com/{found[1]}@{tag}"
    else:
        return None
    # The tools' own `upgrade` goes back to the recorded source, and so would keep a pin.
    pinned = not vcs or "requested_revision" in vcs
    if os.path.exists(os.path.join(sys.prefix, "uv-receipt.toml")):
        action = ["install", "--force", source] if pinned else ["upgrade", _DISTRIBUTION]
        return ["uv", "tool", *action, "--compile-bytecode"]
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        # pipx may install with uv, which compiles nothing unasked. `upgrade` remembers the option.
        install = ["install", "--force", "--pip-args=--compile", source]
        return ["pipx", *(install if pinned else ["upgrade", _DISTRIBUTION])]
    if (metadata.distribution(_DISTRIBUTION).read_text("INSTALLER") or "").strip() == "uv":
        return ["uv", "pip", "install", "--python", sys.executable, "--compile-bytecode", source]
    return [sys.executable, "-m", "pip", "install", "--upgrade", source]
