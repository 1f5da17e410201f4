"""Whole training runs: from a dataset or meshes to a model's folder."""
