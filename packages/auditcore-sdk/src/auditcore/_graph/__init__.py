"""The two-layer graph kernel: control flow and dependencies over the same steps."""
