"""What the decorators know of a function."""
