"""`parley team`."""
