"""What this package serves over HTTP or MCP."""
