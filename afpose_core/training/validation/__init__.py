"""Measuring a model on images that it was not trained on, to calibrate it and report on it."""
