"""The s1a command and the MCP server."""
