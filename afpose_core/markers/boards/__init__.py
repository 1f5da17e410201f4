"""Boards of known geometry: their files, and measuring one from labelled frames."""
