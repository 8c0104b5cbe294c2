"""The gate in tools that the user does not own, and what it needs from the framework."""
