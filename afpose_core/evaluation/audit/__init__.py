"""What a model reads in an image: the object, or the scene around it."""
