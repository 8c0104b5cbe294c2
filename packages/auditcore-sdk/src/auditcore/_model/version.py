"""The installed release."""

from importlib.metadata import version

__version__ = version("auditcore-sdk")
"""The installed version of `auditcore-sdk`."""
