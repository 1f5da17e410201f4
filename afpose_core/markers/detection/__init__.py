"""Finding markers and whole boards in images, with no labels and no dictionary."""
