"""`auditcore fit`: the usual values, each model's record and the risk, from recorded runs."""
