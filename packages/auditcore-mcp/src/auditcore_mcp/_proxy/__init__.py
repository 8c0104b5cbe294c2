"""`auditcore mcp proxy` and `auditcore mcp init`."""
