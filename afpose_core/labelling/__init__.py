"""Labels for a recording that has none, from a model and all that the recording shows."""
