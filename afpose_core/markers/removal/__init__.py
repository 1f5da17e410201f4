"""Cleaning one frame: which pixels to replace, and whether the result is acceptable."""
