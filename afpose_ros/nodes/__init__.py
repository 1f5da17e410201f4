"""The pose, inpaint and evaluate nodes."""
