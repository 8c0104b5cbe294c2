"""Formats that record a run as a list of messages."""
