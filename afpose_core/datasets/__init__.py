"""Labelled frames, in the Linemod_preprocessed and BOP layouts."""

from afpose_core.datasets.frames import Dataset, Frame, Instance, KnownObject
from afpose_core.datasets.loading import load_dataset

__all__ = ["Dataset", "Frame", "Instance", "KnownObject", "load_dataset"]
