"""A graph as a plan for the lints, read without running it."""
