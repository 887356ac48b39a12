"""`parley board`, and `build-it-out`."""
