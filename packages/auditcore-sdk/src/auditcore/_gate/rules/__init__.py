"""The rule file, asked about a live call, with the log as its history."""
