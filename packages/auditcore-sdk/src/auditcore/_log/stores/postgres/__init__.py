"""The store for agents on several machines."""
