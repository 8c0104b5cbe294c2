"""What sets two groups of runs apart, where they need share no tasks."""
