"""A suite of tasks, and what each expects."""
