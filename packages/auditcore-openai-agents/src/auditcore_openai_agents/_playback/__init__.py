"""Running today's code against a recording."""
