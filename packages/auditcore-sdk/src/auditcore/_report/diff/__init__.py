"""A diff and a suite's run, in every form."""
