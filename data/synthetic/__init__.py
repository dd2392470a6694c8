"""Sequences that are generated on the fly."""
