"""Targets, losses, augmentation, the loop, and the recipes that combine them."""
