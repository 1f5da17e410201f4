"""Passing or failing a model, by required figures and against a baseline."""
