"""The MCP server: the channel as tools, and a bridge for a harness that can be woken by it."""
