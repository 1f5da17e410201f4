"""Rough poses of a mesh in a depth image."""
