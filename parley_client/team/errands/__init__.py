"""Errands: the git work that a member's sandbox forbids, done for it from outside the sandbox.

Nobody is asked first, so an errand must give the member no power beyond its own branch. All that a
sandbox can write is taken for hostile, even while an errand runs: the worktree with its `.git`
file and its attributes, the store, and the temporary directory.

    caller      which member is calling, and the private place in which git runs for it
    files       reading and writing the worktree without following a link
    filters     which of the user's filters a file gets, and running it
    worktree    the worktree's index, and moving files between the two
    branch      committing, and bringing the branch up to date with main
"""
