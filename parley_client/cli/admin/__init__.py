"""The commands that install, run and check Parley itself."""
