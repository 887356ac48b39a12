"""The seal on git's own settings, through which a worker could hide a change or run a program."""

import hashlib
import os
from pathlib import Path

from parley_client.repo.clutter import is_clutter
from parley_client.repo.git import common_dir, git, names
from parley_client.repo.ignored_files import fingerprint

# Not all of info/: `git gc` rewrites info/refs.
_SEALED = ("exclude", "attributes", "sparse-checkout", "grafts")


def seal(root: Path) -> dict[str, str]:
    """Fingerprints of what decides all that git sees or runs: configuration, hooks, info files."""
    common = common_dir(root)
    configuration = git(root, "config", "--list", "-z")
    files = {f".git/info/{name}": common / "info" / name for name in _SEALED}
    hooks = (each for each in (common / "hooks").glob("*") if not is_clutter(each))
    files |= {f".git/hooks/{hook.name}": hook for hook in hooks}
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    chosen = dict(entry.partition("\n")[::2] for entry in names(configuration))
    for key, default in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
        files[key] = root / os.path.expanduser(chosen.get(key, personal / default))
    sealed = {name: fingerprint(path) for name, path in files.items()}
    return sealed | {"git config": hashlib.sha256(configuration).hexdigest()}
