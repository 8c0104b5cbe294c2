"""What `auditcore check` found, in each form."""
