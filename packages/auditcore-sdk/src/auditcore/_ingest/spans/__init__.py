"""Trees of timed spans. Containers and dialects give activities, and `tree` makes steps of them."""
