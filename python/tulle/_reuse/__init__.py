"""Lineage, and the reuse of results. See docs/reuse.md."""
