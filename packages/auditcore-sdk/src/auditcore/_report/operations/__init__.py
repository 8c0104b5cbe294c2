"""What the commands that look after a store print."""
