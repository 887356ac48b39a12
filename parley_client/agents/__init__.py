"""Asks a harness one question, for the board and the lane, which name no harness themselves."""
