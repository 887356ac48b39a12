"""The lane's two optional features that are git hooks: the trailer, and the guard on main.

git's configuration records which are installed, and with what values from the policy. So a hook
that something has removed or bypassed is missed. The lane's own git runs no hooks but `pre-push`.
"""

import os
import shlex
from pathlib import Path
from typing import NamedTuple, TypedDict

from parley_client.lane.git import hooks
from parley_client.lane.policy import Policy
from parley_client.repo.git import git, line

_ADD_TRAILER = r"""if [ -x "$earlier" ]; then "$earlier" "$@" || exit; fi
# An empty message must stay empty, since that is how a commit is called off.
[ -n "$(sed '/ ------* >8 ------*$/,$d' "$1" | git stripspace --strip-comments)" ] || exit 0
branch=$(git branch --show-current)
exec git -c trailer.separators=: interpret-trailers --in-place --no-divider \
    --if-exists doNothing --if-missing add --trailer "$trailer: ${branch:-detached}" "$1"
"""

_READ_UPDATES = r"""updates=$(cat)
updates() { [ -z "$updates" ] || printf '%s\n' "$updates"; }
"""

_GUARD_MOVES = r"""if [ -x "$earlier" ]; then updates | "$earlier" "$@" || exit; fi
[ "$1" = prepared ] || exit 0

# `git gc` drops the loose ref once it is packed. A real deletion also locks packed-refs.
is_packing() {
    packed=$(git rev-parse --git-path packed-refs)
    case $new in *[!0]*) return 1 ;; esac
    [ ! -e "$packed.lock" ] && grep -qsxF "$old $main" "$packed"
}

# One new commit, made where main is checked out. One that a branch has is a delivery.
is_direct_commit() {
    [ "$(git symbolic-ref -q HEAD)" = "$main" ] &&
        [ "$(git rev-parse "$new^@" 2>/dev/null)" = "$now" ] &&
        [ -n "$(git rev-list -1 "$new" --not --all)" ] &&
        { [ -z "$trailer" ] || [ -n "$(git -c trailer.separators=: rev-list -1 \
            --no-commit-header --encoding=UTF-8 \
            --format="%(trailers:key=$trailer,valueonly)" "$new")" ]; }
}

is_following_the_forge() {
    [ "$publish" = pull-request ] &&
        [ "$new" = "$(git rev-parse -q --verify "refs/remotes/$remote/${main#refs/heads/}")" ] &&
        git merge-base --is-ancestor "$now" "$new"
}

updates | while read -r old new ref; do
    [ "$ref" = "$main" ] || continue
    now=$(git rev-parse -q --verify "$main") || continue
    if [ "$new" = "$now" ] || is_packing || is_direct_commit || is_following_the_forge; then
        continue
    fi
    echo "Only the lane moves $main, apart from a new commit${trailer:+ with a $trailer trailer}" \
        "where it is checked out. Use: parley lane submit BRANCH --as ROLE" >&2
    echo "git may already have changed your files. See: git status" >&2
    exit 1
done
"""

_GUARD_PUSHES = rf"""common=$(git rev-parse --path-format=absolute --git-common-dir)

# One spelling for each repository. A host has too many names to tell by, so only the path counts.
place() {{
    case $1 in
        file://*) set -- "/${{1#file://*/}}" ;;
        *://*) set -- "host:${{1#*://*/}}" ;;
        "~/"*) set -- "$HOME/${{1#??}}" ;;
    esac
    case ${{1%%/*}} in
        *:*) printf '%s\n' "${{1##*:}}" ;;
        *) (CDPATH=; cd -P -- "$1" || cd -P -- "${{1%/}}.git" ||
            {{ cd -P "$common/.." && cd -P -- "$1"; }} && pwd -P) 2>/dev/null ;;
    esac | tr A-Z a-z | sed 's,%2f,/,g; s,//*,/,g; s,^/,,; s,/$,,; s,/*\.git$,,'
}}

is_the_lanes_remote() {{
    [ "$1" = "${{remote:=origin}}" ] ||
        {{ git remote get-url --all "$remote"; git remote get-url --all --push "$remote"; }} \
            2>/dev/null | while read -r url; do place "$url"; done | grep -qxF -- "$(place "$2")"
}}

# Its git turns hooks off on the command line, and then on again for the push.
is_the_lane() {{
    git config --show-scope --get-all core.hooksPath | grep -qx 'command.{os.devnull}'
}}

# Local main is guarded already. With pull requests, only a remote that has no main takes it.
is_publishing_main() {{
    [ "$new" = "$(git rev-parse -q --verify "$main")" ] || return
    case $old in *[!0]*) ;; *) return 0 ;; esac
    [ "$publish" != pull-request ] && git merge-base --is-ancestor "$old" "$new" 2>/dev/null
}}

# From the right, since a source such as `HEAD@{{1 day ago}}` has spaces.
updates | awk '{{ print $(NF - 2), $(NF - 1), $NF }}' | while read -r new ref old; do
    [ "$ref" = "$main" ] && is_the_lanes_remote "$@" || continue
    if is_the_lane || is_publishing_main; then continue; fi
    echo "Only the lane moves $main on ${{remote:-origin}}. Nothing was pushed." \
        "Use: parley lane submit BRANCH --as ROLE" >&2
    exit 1
done || exit

updates | (
{hooks.PASS_ON_PUSH})
"""


class Feature(NamedTuple):
    name: str
    scripts: dict[str, str]
    """Shell by the name of git's hook. The first is the one that the first release had."""
    keys: tuple[str, ...]
    """The policy's, which the scripts have as variables."""
    title: str
    command: str


TRAILER = Feature(
    "trailer",
    {"commit-msg": _ADD_TRAILER},
    ("trailer",),
    "The hook that adds the trailer",
    "parley lane init --hook",
)
GUARD = Feature(
    "guard",
    {
        "reference-transaction": _READ_UPDATES + _GUARD_MOVES,
        "pre-push": _READ_UPDATES + _GUARD_PUSHES,
    },
    ("main", "trailer", "remote", "publish"),
    "The guard",
    "parley lane guard install",
)
_FEATURES = {each.name: each for each in (GUARD, TRAILER)}


class Lapse(TypedDict):
    hook: str
    """guard or trailer."""
    problem: str
    fix: str


def install(root: Path, feature: Feature, policy: Policy) -> Path:
    """Also mends the other feature, if that is installed. Returns the first script's file."""
    before = installed(root)
    _apply(root, before, before | {feature.name: _values(feature, policy)})
    return hooks.path_of(root, next(iter(feature.scripts)))


def remove(root: Path, feature: Feature) -> bool:
    """Whether it was installed."""
    before = installed(root)
    if feature.name in before:
        _apply(root, before, {name: before[name] for name in before if name != feature.name})
    return feature.name in before


def installed(root: Path) -> dict[str, str]:
    """Each installed feature's values, as shell. Its hooks may not be running."""
    found = {}
    for name, feature in _FEATURES.items():
        recorded = line(git(root, "config", "--local", "--get", f"parley.{name}", ok=(0, 1)))
        if values := recorded or hooks.first_release_values(root, next(iter(feature.scripts))):
            found[name] = values
    return found


def lapses(root: Path, policy: Policy) -> list[Lapse]:
    """What was installed, and no longer does its job. It changes nothing."""
    found = []
    for name, values in installed(root).items():
        feature = _FEATURES[name]
        fix = feature.command
        if feature is TRAILER and not policy.trailer:
            problem, fix = "is installed, but the policy names none", "parley lane init --no-hook"
        elif feature is GUARD and "remote=" not in values:
            problem = "is from an earlier Parley, and does not refuse pushes"
        elif why := hooks.obstacle(root, *feature.scripts):
            problem = f"is off: {why}"
        elif not set(_values(feature, policy).split()) <= set(values.split()):
            problem = "was installed for another policy"
        else:
            continue
        found.append(Lapse(hook=name, problem=f"{feature.title} {problem}.", fix=fix))
    return found


def warning(lapse: Lapse) -> str:
    return f"{lapse['problem']} Run: {lapse['fix']}"


def _values(feature: Feature, policy: Policy) -> str:
    values = {key: policy.ref if key == "main" else getattr(policy, key) for key in feature.keys}
    return " ".join(f"{key}={shlex.quote(value or '')}" for key, value in values.items())


def _apply(root: Path, before: dict[str, str], after: dict[str, str]) -> None:
    bodies = {
        hook: f"remote= publish= {values}\n{script}"
        for name, values in after.items()
        for hook, script in _FEATURES[name].scripts.items()
    }
    hooks.write(root, bodies, mending=bool(before))
    for name in _FEATURES:
        change = (f"parley.{name}", after[name]) if name in after else ("--unset", f"parley.{name}")
        git(root, "config", "--local", *change, ok=(0, 5))
