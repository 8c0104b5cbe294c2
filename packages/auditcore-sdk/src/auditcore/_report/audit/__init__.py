"""What the audit report says about runs, their actions, a plan and the log, and its text forms."""
