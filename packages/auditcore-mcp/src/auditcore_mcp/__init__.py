"""auditcore in front of any MCP server, and its log as one. Its interface is `auditcore mcp`."""
