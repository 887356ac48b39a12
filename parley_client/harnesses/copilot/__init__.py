"""GitHub Copilot CLI. Only Parley's extension can wake a session, through a bridge."""
