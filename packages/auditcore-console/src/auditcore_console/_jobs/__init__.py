"""What a person can do. The pages and the JSON API both call these functions, which may block."""
