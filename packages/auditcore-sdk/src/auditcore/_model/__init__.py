"""The vocabulary that every other part shares: traces, plans, records, values, settings and errors."""
