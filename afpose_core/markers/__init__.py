"""Finding fiducial markers, and removing them from frames and datasets."""
