"""Finding and following an object by its mesh alone, in depth, with no network."""
