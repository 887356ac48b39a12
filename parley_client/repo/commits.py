"""Makes commits and new branches in the user's name, with no checkout touched."""

from pathlib import Path
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.repo.git import git, line

# git does not convert a message. It only labels it with this.
UTF8 = ("-c", "i18n.commitEncoding=UTF-8")


class Author(NamedTuple):
    name: str
    email: str
    date: str
    """As git stores it: seconds and a zone."""


def message(*paragraphs: str) -> str:
    """Text that git takes as a commit's message, whatever a file name or a model put in it."""
    text = "\n\n".join(filter(None, paragraphs)).replace("\0", "") + "\n"
    return text.encode(errors="backslashreplace").decode()


def commit(
    root: Path, tree: str, parents: list[str], text: str, author: Author | None = None
) -> str:
    """Signed if the user's commits are. The user is its committer, and by default its author."""
    env = {}
    if author:
        # git reads commits that have no name, but does not write them.
        name = author.name if any(map(str.isalnum, author.name)) else "unknown"
        env = {
            "GIT_AUTHOR_NAME": name,
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_AUTHOR_DATE": f"@{author.date}" if author.date else "",
        }
    options = [word for parent in parents for word in ("-p", parent)]
    if git(root, "config", "--bool", "commit.gpgSign", ok=(0, 1)) == b"true\n":
        options.append("-S")
    try:
        return line(git(root, *UTF8, "commit-tree", *options, tree, stdin=text.encode(), env=env))
    except ParleyError as error:
        if "user.email" not in error.message:
            raise
        raise ParleyError(
            "git_failed",
            "git does not know who you are. Run `git config user.name NAME` and "
            "`git config user.email ADDRESS`.",
        ) from error


def holds(root: Path, commit: str, tree: str, parents: list[str]) -> bool:
    found = git(root, "rev-parse", f"{commit}^{{tree}}", f"{commit}^@")
    return line(found).split() == [tree, *parents]


def new_branch_ref(root: Path, branch: str) -> str:
    ref = f"refs/heads/{branch}"
    valid = line(git(root, "check-ref-format", "--normalize", ref, ok=(0, 1))) == ref
    if not valid or branch.startswith("-") or branch == "HEAD":
        raise ParleyError("usage", f"git does not allow {branch[:200]!r} as a branch's name.")
    return ref
