"""What an app can do, read without running it."""
