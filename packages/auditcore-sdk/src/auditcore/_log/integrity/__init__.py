"""Verifying a log, checkpoints and repairs."""
