"""Reports on finished runs: their list, their steps and their ranking."""
