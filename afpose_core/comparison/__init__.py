"""Comparing a mesh at a pose with an RGB-D frame, pixel by pixel."""
