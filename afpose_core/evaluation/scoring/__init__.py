"""Comparing a model's poses with the true ones, frame by frame and over a stream."""

from afpose_core.evaluation.scoring.samples import Sample, Truth

__all__ = ["Sample", "Truth"]
