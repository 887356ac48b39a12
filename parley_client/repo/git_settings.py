"""The seal on git's own settings, through which a worker could hide a change or run a program.

All worktrees share one configuration, and everyday work writes to it. So the seal leaves out the
keys that are known to be harmless. Any other key counts, also one that we have never heard of.
"""

import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from parley_client.repo.clutter import is_clutter
from parley_client.repo.git import common_dir, configuration, names
from parley_client.repo.ignored_files import fingerprint

# A release's seal has one hash of the whole configuration, under this name.
CONFIG = "git config"
# Not all of info/: `git gc` rewrites info/refs.
_SEALED = ("exclude", "attributes", "sparse-checkout", "grafts")
_HARMLESS = re.compile(
    # Where branches come from and go. Not `mergeoptions` or `uploadpack`: they name programs.
    r"branch\.(.+\.(remote|pushremote|merge|rebase|description)|autosetup(merge|rebase)|sort)"
    r"|remote\.(.+\.(url|pushurl|fetch|push|tagopt|prune|prunetags|followremotehead)|pushdefault)"
    r"|submodule\.(.+\.(url|branch)|(.+\.)?active)"
    r"|push\.(default|autosetupremote|followtags)|pull\.(rebase|ff)|fetch\.(prune|prunetags)"
    # Who commits, and how git looks.
    r"|(user|author|committer)\.(name|email)|user\.(signingkey|useconfigonly)"
    r"|advice\.\w+|color\.ui|column\.ui|tag\.sort|init\.defaultbranch|commit\.verbose"
    # Housekeeping. Not `gc.recentobjectshook`.
    r"|gc\.(auto\w*|aggressive\w+|(.+\.)?reflogexpire\w*|\w*pruneexpire|packrefs|writecommitgraph)"
    r"|maintenance\.(auto|repo|strategy)"
    # What editors and other clients note down. git itself reads none of it.
    r"|branch\.(.+\.)?(vscode|github-pr|gh|gk|glab)-[\w-]+|remote\.(.+\.)(gh|glab)-resolved[\w-]*"
    r"|gui\.(geometry|wmstate|recentrepo)|lfs\.(repositoryformatversion|.+\.(access|locksverify))"
)
# Under a harmless key: a transport that is a program, an option, or refs that stand in for objects.
_HARMFUL_VALUE = re.compile(r"^[\w+.-]+::|^-|refs/(replace|\*)")
_LOGIN = re.compile(r"(?<=//)[^/]*@")


class Seals(NamedTuple):
    """Fingerprints, by the name under which a change is reported."""

    current: dict[str, str]
    released: dict[str, str]
    """The same as a release took them, to compare with what it stored."""


def seals(root: Path) -> Seals:
    """Of what decides all that git sees or runs: configuration, hooks and info files."""
    common = common_dir(root)
    settings = configuration(root)
    files = {f".git/info/{name}": common / "info" / name for name in _SEALED}
    # Where the lane relays hooks, git runs them from its directory.
    for pattern in ("hooks/*", "hooks/parley-relay/*", "parley-relay/*"):
        hooks = (each for each in common.glob(pattern) if not is_clutter(each))
        files |= {f".git/{hook.relative_to(common).as_posix()}": hook for hook in hooks}
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    chosen = dict(entry.partition("\n")[::2] for entry in names(settings))
    for key, default in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
        files[key] = root / os.path.expanduser(chosen.get(key, personal / default))
    sealed = {name: fingerprint(path) for name, path in files.items()}
    filled = {name: sealed[name] for name, path in files.items() if not _is_blank(path)}
    return Seals(
        current=filled | _by_key(names(settings)),
        released=sealed | {CONFIG: hashlib.sha256(settings).hexdigest()},
    )


def _by_key(entries: list[str]) -> dict[str, str]:
    """Values are hashed, and logins are cut from keys: both may hold a password."""
    found = defaultdict[str, list[str]](list)
    for entry in entries:
        key, _, value = entry.partition("\n")
        if not _HARMLESS.fullmatch(key) or _HARMFUL_VALUE.search(value):
            found[f"{CONFIG} {_LOGIN.sub('', key)}"].append(entry)
    return {
        name: hashlib.sha256(os.fsencode("\0".join(each))).hexdigest()
        for name, each in found.items()
    }


def _is_blank(path: Path) -> bool:
    """Absent or empty. A sandbox leaves empty files where it guarded a name."""
    try:
        if path.is_dir():
            return not any(path.iterdir())
        return not path.stat().st_size and path.is_file()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
