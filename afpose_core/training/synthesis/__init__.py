"""Synthetic training images: objects, the scenes around them, and augmentation."""
