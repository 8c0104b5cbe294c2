"""The file that `auditcore fit` writes, and values judged by it. It needs no numpy; `_fit` makes the file."""
