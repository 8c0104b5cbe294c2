"""The log as an MCP server, with which a coding agent investigates."""
