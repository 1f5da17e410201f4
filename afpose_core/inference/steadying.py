"""Averaging the last poses from one viewpoint, for just as long as the object has stood still."""

from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.solving.covariances import both_turned
from afpose_core.solving.solver import Belief

WINDOWS = (1, 2, 4, 8, 16, 24)
MIN_POSES = 5
# The mean of a longer window is taken while it is within this many deviations of every shorter one.
AGREEMENT = 3.0
# Noise from frame to frame is a small part of a pose's error. Anything larger is motion.
MAX_NOISE_SHARE = 0.4


def steadied(recent: Sequence[Belief], ray: Array) -> Belief:
    """Return the newest belief without its noise, by the intersection of confidence intervals.

    The frames share their error, so the information stays that of one. `ray` points at the object.
    """
    newest = recent[-1]
    if len(recent) < MIN_POSES:
        return newest
    axes = both_turned(rotation_towards(ray))
    changes = np.array([one.pose.change_from(newest.pose) for one in reversed(recent)]) @ axes
    # Second differences do not take a steady motion for noise.
    noise = 1.48 * np.median(np.abs(np.diff(changes, 2, axis=0)), axis=0) / np.sqrt(6)
    deviations = np.sqrt(np.diagonal(axes.T @ newest.covariance @ axes))
    noise = np.clip(noise, 1e-9, MAX_NOISE_SHARE * deviations)
    low, high, best = np.full(6, -np.inf), np.full(6, np.inf), changes[0]
    for count in sorted({min(window, len(changes)) for window in WINDOWS}):
        mean, margin = changes[:count].mean(axis=0), AGREEMENT * noise / np.sqrt(count)
        low, high = np.maximum(low, mean - margin), np.minimum(high, mean + margin)
        if (low > high).any():
            break
        best = mean
    return Belief(newest.pose.changed(axes @ best), newest.information)
