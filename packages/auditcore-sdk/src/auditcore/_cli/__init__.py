"""The `auditcore` command: arguments in, exit code out."""
