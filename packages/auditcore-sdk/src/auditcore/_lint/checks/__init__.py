"""The lints. Each is a method with the name of its row in `_model/findings.py`."""
