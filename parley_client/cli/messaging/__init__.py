"""The commands that agents and people use on a channel."""
