"""Where plans come from: files, adapters and recorded runs."""
