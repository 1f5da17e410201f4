"""EfficientPose's examples, targets and loss, for the paper recipe."""
