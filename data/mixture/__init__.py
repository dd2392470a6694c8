"""Endless and varied clips to pre-train on, made from a folder of footage and from generated scenes."""
