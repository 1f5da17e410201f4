"""From an observation to detections and tracks."""
