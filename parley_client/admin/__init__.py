"""Looking after an installation: set-up, `doctor`, the daemon's process, and update checks."""
