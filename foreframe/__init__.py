"""Foreframe."""
