"""Cleaning a whole dataset or recording, resumably and with a report."""
