"""What a finished run rested on, and where to look first if it went wrong."""
