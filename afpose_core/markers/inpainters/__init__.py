"""The backends that paint the replacement pixels."""
