"""A live run becomes events in the log."""
