"""Averaging the last poses from one viewpoint, for just as long as the object has stood still."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import relative_axis_angles, rotation_towards
from afpose_core.solving.covariances import rotation_adjoint
from afpose_core.solving.solver import Belief

WINDOWS = (1, 2, 4, 8, 16, 24)
MIN_POSES = 5
# The mean of a longer window is taken while it is within this many standard deviations of each
# shorter one.
AGREEMENT = 3.0
# Noise from frame to frame is a small part of a pose's error. Anything larger is motion.
MAX_NOISE_SHARE = 0.4


class Smoother:
    """Keeps the last measurements. A carried pose is not a new measurement, and is not kept."""

    def __init__(self) -> None:
        self._recent: deque[Belief] = deque(maxlen=WINDOWS[-1])

    def add(self, belief: Belief, ray: Array, *, carried: bool) -> Belief:
        if carried:
            return smoothed([*self._recent, belief], ray)
        self._recent.append(belief)
        return smoothed(self._recent, ray)


def smoothed(recent: Sequence[Belief], ray: Array) -> Belief:
    """Return the newest belief without its noise, by the intersection of confidence intervals.

    The frames share their error, so the information stays that of one. `ray` points at the object.
    """
    newest = recent[-1]
    if len(recent) < MIN_POSES:
        return newest
    axes = rotation_adjoint(rotation_towards(ray))
    poses = [one.pose for one in reversed(recent)]
    translations = np.array([pose.translation for pose in poses]) - newest.pose.translation
    rotations = relative_axis_angles(
        np.array([pose.rotation for pose in poses]), newest.pose.rotation
    )
    tangents = np.concatenate([translations, rotations], axis=1) @ axes
    # Second differences do not take a steady motion for noise.
    second_differences = np.sort(np.abs(tangents[2:] - 2 * tangents[1:-1] + tangents[:-2]), axis=0)
    noise = (
        second_differences[len(second_differences) // 2]
        + second_differences[~(len(second_differences) // 2)]
    ) * (0.5 * 1.48 / np.sqrt(6))
    stds = np.sqrt(np.diagonal(axes.T @ newest.covariance @ axes))
    counts = np.minimum(WINDOWS, len(tangents))[:, None]
    means = tangents.cumsum(axis=0)[counts[:, 0] - 1] / counts
    margins = AGREEMENT * np.minimum(noise + 1e-9, MAX_NOISE_SHARE * stds) / np.sqrt(counts)
    agree = np.maximum.accumulate(means - margins) <= np.minimum.accumulate(means + margins)
    best = means[np.count_nonzero(agree.all(axis=1)) - 1]
    return Belief(newest.pose.retract(axes @ best), newest.information)
