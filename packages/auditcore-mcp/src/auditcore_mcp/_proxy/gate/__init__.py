"""Where the proxy steps in: tool calls, and the tool list."""
