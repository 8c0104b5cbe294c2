"""The checks of a run. Each is a `Check`, whose rules are rows of `RUN_CHECKS` in `_model/findings.py`."""
