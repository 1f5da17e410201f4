"""A mesh of an object, from the frames of an RGB-D camera that moves around it."""
