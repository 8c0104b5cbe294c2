"""Tells Slack or a webhook what waits for a person."""
