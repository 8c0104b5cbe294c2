"""What people and workers do about an action afterwards."""
