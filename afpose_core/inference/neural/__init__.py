"""Running the detector and the refiner, and decoding what they give."""
