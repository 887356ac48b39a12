"""A team: agents that one command starts in tmux, each joined, briefed and in its own place."""
