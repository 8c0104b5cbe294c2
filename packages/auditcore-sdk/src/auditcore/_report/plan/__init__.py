"""The report on a plan, in each of its forms."""
