"""Erasing content under a signed tombstone."""
