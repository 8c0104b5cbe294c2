"""A console where people approve, settle and look at what agents do. Its interface is `auditcore serve`."""
