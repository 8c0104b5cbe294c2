"""What every adapter does in the same way."""
