"""A dataset as frames to score, under the names that a model has for its objects."""
