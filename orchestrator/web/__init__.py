"""The dashboard, its static copy and the MCP server."""
