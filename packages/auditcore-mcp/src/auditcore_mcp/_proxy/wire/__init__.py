"""JSON-RPC messages, and the way to the server."""
