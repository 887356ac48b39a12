"""OpenCode. Only Parley's plugin can wake a session, through a bridge."""
