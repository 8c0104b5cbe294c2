"""Decision records: `audit`, `replay`, `ActionGate`, auditors and sinks."""
