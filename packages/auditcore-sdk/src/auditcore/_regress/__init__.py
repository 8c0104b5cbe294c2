"""Suites, repeated runs, and diffs that are judged against noise."""
