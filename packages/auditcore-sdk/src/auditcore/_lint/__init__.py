"""Lints over a plan: what an agent could do, before it has done anything."""
