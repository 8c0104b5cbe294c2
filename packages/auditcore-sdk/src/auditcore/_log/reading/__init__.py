"""Runs, actions and reviews, folded from events."""
