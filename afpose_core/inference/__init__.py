"""From an observation to detections: proposers, fit, score and selection."""
