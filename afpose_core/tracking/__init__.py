"""Instances over time: association, keyframes, smoothing, and fusion in a fixed frame."""
