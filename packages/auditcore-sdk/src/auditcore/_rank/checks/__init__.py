"""The checks of a finished run. Each is a function with the name of its row in `_model/findings.py`."""
