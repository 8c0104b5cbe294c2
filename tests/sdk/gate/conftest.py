import pytest


@pytest.fixture(autouse=True)
def both_stores(store):
    """Every test of the gate runs on SQLite and on PostgreSQL."""
