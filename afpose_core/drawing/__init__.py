"""Overlays, heat maps and labelled figures."""
