"""Saved models, and estimating poses with them."""
