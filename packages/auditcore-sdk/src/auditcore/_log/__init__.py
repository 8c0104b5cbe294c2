"""The signed, append-only log: its events, keys, stores and verification."""
