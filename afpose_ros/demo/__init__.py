"""A rendered stream through the real node, with the model in `model/`."""
