"""A member's own branch: committing to it, and bringing it up to date with main.

An update merges, so no commit is rewritten. A merge with conflicts waits in git's own MERGE_HEAD,
and the next commit concludes it.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.lane import forecast, policy, unlanded
from parley_client.lane.git import branches, merges
from parley_client.lane.records import Records
from parley_client.lane.submissions import LONGEST_TEXT
from parley_client.repo import commits
from parley_client.repo.differences import changes
from parley_client.repo.git import GITLINK, git, line, names
from parley_client.team.errands.caller import Errand
from parley_client.team.errands.worktree import Worktree
from parley_client.text.lists import named

# A line that opens or closes a conflict, as an update writes it.
_MARKER = r"^(<{7,}|>{7,}) [0-9a-f]{40,}"


class Commit(NamedTuple):
    tip: str
    paths: list[str]
    """Those that the member changed, and not those that a merge brought in."""


class Update(NamedTuple):
    tip: str
    conflicts: list[str]
    unmarked: list[str]
    """Those of the conflicts that have no markers: binary files, or deleted on one side."""
    submodules: list[str]
    """Those that main has moved. Their files stay as they were."""


class Branch:
    def __init__(self, errand: Errand) -> None:
        member, self._root = errand.member, errand.root
        self.name, self._role = member.branch, member.role
        self.rules = _policy(errand)
        if not (member.worktree and self.name) or (self.rules and self.name == self.rules.main):
            raise ParleyError(
                "no_worktree",
                f"{member.role} has no worktree and branch of its own, and this tool never "
                "changes the person's. Hand the work to a role that has, or ask the person.",
            )
        self.main = (
            forecast.next_base(self._root, self.rules) if self.rules else _persons_head(errand)
        )
        self.worktree = Worktree(errand, self.main)
        tip = branches.tip(self._root, self.name)
        if not tip or self._read("HEAD") != f"ref: refs/heads/{self.name}":
            raise ParleyError(
                "wrong_branch",
                f"Your worktree is not on {self.name}, the only branch that this tool changes. "
                f"Finish or abort any rebase, and run: git switch {self.name}",
            )
        self.tip = tip

    def commit(self, message: str) -> Commit:
        if not message.strip() or len(message) > LONGEST_TEXT:
            raise ParleyError("usage", f"Give a message, of at most {LONGEST_TEXT} characters.")
        tree, merging = self.worktree.stage(self.tip), self._merging()
        paths = [each.path for each in changes(self._root, self.tip, tree)]
        if merging and (marked := self._marked(tree, paths)):
            raise ParleyError(
                "conflicts", f"Conflict markers remain in {named(marked)}. Resolve them first."
            )
        made = self._commit(tree, merging, message) if paths or merging else self.tip
        self._move(made, "commit")
        for head in merging:
            differing = {each.path for each in changes(self._root, head, tree)}
            paths = [path for path in paths if path in differing]
        return Commit(made, paths)

    def require_committed(self) -> str:
        """Returns the tip's tree."""
        tree = self.worktree.stage(self.tip)
        if paths := [each.path for each in changes(self._root, self.tip, tree)]:
            raise ParleyError("uncommitted", f"You have not committed {named(paths)}.")
        if self._merging():
            raise ParleyError("uncommitted", "You have not committed the merge with main.")
        return tree

    def conflicts(self) -> list[str]:
        """The files that an update would leave for the member to resolve."""
        root, main, tip = self._root, self.main, self.tip
        work = unlanded.of(root, Records(root).read(), main, tip)
        if not work.commits or merges.contains(root, tip, main):
            return []
        merged = merges.probe(root, main, tip, work.beneath)
        return merged.paths if isinstance(merged, merges.Conflict) and merged.tree else []

    def update(self) -> Update:
        root, main, tip = self._root, self.main, self.tip
        old = self.require_committed()
        book = Records(root).read()
        work, delivery = unlanded.of(root, book, main, tip), book.latest(self.name)
        state = delivery.state if delivery and delivery.tip == tip else None
        conflicts: list[str] = []
        if not work.commits or state == "respun":  # Main has its work, or an archive has.
            new, made = main, main
        elif merges.contains(root, tip, main):
            new, made = old, tip
        elif isinstance(merged := merges.probe(root, main, tip, work.beneath), merges.Conflict):
            if not merged.tree:
                raise ParleyError("git_failed", merged.evidence)
            new, made, conflicts = merged.tree, tip, merged.paths
        elif state in ("queued", "landing"):
            raise ParleyError(
                "wrong_state",
                f"{self.name} is in the lane's queue, and an update would void its submission and "
                "any approval. End your turn, and update once it has landed or come back.",
            )
        else:
            new, made = merged, self._commit(merged, [main], f"Merge main into {self.name}")
        self.worktree.switch(old, new)
        self._move(made, "update")
        if made == tip and not merges.contains(root, tip, main):
            with (self.worktree.entry / "MERGE_HEAD").open("x") as file:
                file.write(f"{main}\n")
        marked = self._marked(new, conflicts)
        moved = [each.path for each in changes(root, old, new) if each.new_mode == GITLINK]
        return Update(made, conflicts, [each for each in conflicts if each not in marked], moved)

    def _commit(self, tree: str, merging: list[str], message: str) -> str:
        text = commits.message(message.replace("\r\n", "\n").strip())
        if self.rules and self.rules.trailer:
            # Not `git interpret-trailers`, which runs the commands in the user's `trailer.*`.
            *earlier, last = text.rstrip().split("\n\n")
            in_block = earlier and all(re.match(r"[\w-]+: ", each) for each in last.split("\n"))
            text += ("" if in_block else "\n") + f"{self.rules.trailer}: {self._role}\n"
        return commits.commit(self._root, tree, [self.tip, *merging], text)

    def _move(self, commit: str, why: str) -> None:
        """Also ends a merge. The index goes first: after a kill, an older one would undo work."""
        self.worktree.save_index()
        if commit != self.tip:
            ref = f"refs/heads/{self.name}"
            git(
                self._root,
                "update-ref",
                "--no-deref",
                "-m",
                f"parley: {why}",
                ref,
                commit,
                self.tip,
            )
        for name in ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE"):
            (self.worktree.entry / name).unlink(missing_ok=True)
        self.tip = commit

    def _merging(self) -> list[str]:
        """What an unfinished merge brings in. After a kill, the branch may have it already."""
        heads = re.findall(r"(?m)^[0-9a-f]{40,64}$", self._read("MERGE_HEAD"))
        return [each for each in heads if not merges.contains(self._root, self.tip, each)]

    def _marked(self, tree: str, paths: list[str]) -> list[str]:
        if not paths:
            return []
        asked = ("grep", "--no-color", "--no-textconv", "-lzE", _MARKER, tree)
        found = {each.partition(":")[2] for each in names(git(self._root, *asked, ok=(0, 1)))}
        return [path for path in paths if path in found]

    def _read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return line((self.worktree.entry / name).read_bytes())
        return ""


def _policy(errand: Errand) -> policy.Policy | None:
    try:
        return policy.load(errand.root)
    except ParleyError as error:
        if error.code != "no_policy" or errand.team.lane_channel:
            raise
        return None


def _persons_head(errand: Errand) -> str:
    """With no lane, what the team's own checkout is on stands for main."""
    return merges.commit_of(Path(errand.team.root), "HEAD")
