"""Rules, applied to runs that have already happened."""
