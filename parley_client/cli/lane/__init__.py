"""`parley lane`."""
