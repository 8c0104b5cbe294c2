"""Recording runs as they happen."""
