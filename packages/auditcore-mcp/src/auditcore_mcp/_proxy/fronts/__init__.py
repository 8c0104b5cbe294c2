"""Where clients reach the proxy."""
