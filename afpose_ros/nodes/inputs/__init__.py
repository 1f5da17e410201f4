"""From topics to whole frames: an image with its calibration, depth and TF."""
