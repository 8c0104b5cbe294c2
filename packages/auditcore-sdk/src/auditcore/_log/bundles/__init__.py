"""Evidence bundles: some runs of a log, for someone who has only public keys."""
