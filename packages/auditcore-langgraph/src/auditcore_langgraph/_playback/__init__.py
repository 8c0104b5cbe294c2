"""Today's graph against a recorded run."""
