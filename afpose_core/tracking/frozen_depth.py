"""Noticing a depth stream that repeats one picture under new stamps."""

from dataclasses import replace

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.observation import Observation
from afpose_core.tracking.thumbnails import thumbnail

FROZEN = "the depth image has not changed while the colour image has: its stream is frozen"
# A pixel has changed if it differs by this many levels, and this many times the usual difference.
MIN_LEVELS, NOISE_FACTOR = 8.0, 6.0
MIN_CHANGED_PIXELS = 12


class FrozenDepthMonitor:
    """Watches one camera. A simulator repeats its depth too, but only while nothing moves."""

    def __init__(self, *, forgiven: int = 0) -> None:
        """The first `forgiven` repeats pass, since a real camera sends a picture twice at times."""
        self.is_frozen, self._forgiven, self._repeats = False, forgiven, 0
        self._first: tuple[Array, Image, float] | None = None

    def checked(self, observation: Observation) -> Observation:
        """Return the observation, with no depth readings if they are those of an earlier scene."""
        if (depth := observation.depth) is None:
            self.is_frozen = False
            return observation
        readings = depth.metres[::3, ::3]
        if self._first is None or not np.array_equal(readings, self._first[0], equal_nan=True):
            self.is_frozen, taken_by = False, observation.stamp + depth.age
            self._first, self._repeats = (
                (readings.copy(), thumbnail(observation.image), taken_by),
                0,
            )
            return observation
        # A slow depth camera's picture is rightly paired with several colour images.
        if not self.is_frozen and observation.stamp - depth.age > self._first[2] + 1e-4:
            self._repeats += 1
            if self._repeats > self._forgiven:
                self.is_frozen = _has_changed(self._first[1], thumbnail(observation.image))
        if not self.is_frozen:
            return observation
        return replace(observation, depth=replace(depth, metres=np.zeros_like(depth.metres)))


def _has_changed(before: Image, after: Image) -> bool:
    """Tell whether more has changed than noise and exposure explain."""
    if before.shape != after.shape:
        return False
    first, second = (cv2.blur(one.astype(np.float32), (3, 3)) + 1 for one in (before, after))
    gains = np.median((second / first)[::4, ::4], axis=(0, 1))
    differences = cv2.absdiff(np.minimum(first * gains, 256), second).max(axis=2)
    threshold = max(MIN_LEVELS, NOISE_FACTOR * float(np.median(differences[::4, ::4])))
    return bool(np.count_nonzero(differences > threshold) >= MIN_CHANGED_PIXELS)
