"""Keeping a pose that depth gave, for as long as the frame around it stays the same."""

from dataclasses import replace

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.observation import Observation

# The frame is compared in a square of CELLS × CELLS, which is SIDE diameters wide. Each cell is the
# mean of SAMPLES × SAMPLES pixels, which averages their noise away.
CELLS, SAMPLES, SIDE = 12, 4, 1.1
MAX_CHANGED_CELLS = 2
# A cell's colour may change by this many levels, and its depth by the fit's tolerance. This share
# of its pixels may gain or lose their readings.
MAX_LEVELS, MAX_NEW_HOLES = 4.0, 0.6
# Edges flicker, so both may also change by these shares of their standard deviations in the cell.
COLOUR_FLICKER, DEPTH_FLICKER = 0.1, 0.5

_STEPS = np.linspace(-SIDE / 2, SIDE / 2, CELLS * SAMPLES)
_SQUARE = np.dstack([*np.meshgrid(_STEPS, _STEPS), np.zeros((len(_STEPS),) * 2)]).reshape(-1, 3)


class StillKeyframe:
    """A verified detection, and the colours and depth around it, in one camera's frame.

    A fit to the same pixels would give the same pose, so a fixed camera needs few fits.
    """

    max_seconds, velocity = np.inf, np.zeros(6)

    def __init__(
        self, observation: Observation, hypothesis: Hypothesis, detection: Detection
    ) -> None:
        assert hypothesis.agreement is not None
        centre, self._diameter = hypothesis.pose.translation, hypothesis.body.diameter
        self._detection = replace(detection, evidence=(*detection.evidence, CARRIED))
        self._camera, self.ray = observation.camera, centre / np.linalg.norm(centre)
        self._points = centre + self._diameter * _SQUARE @ rotation_towards(centre).T
        pixels = np.nan_to_num(self._camera.project(self._points), nan=-1)
        self._pixels = pixels.astype(np.float32).reshape(len(_STEPS), -1, 2)
        self._before = self._samples(observation)
        variances = _cell_means(self._before**2) - _cell_means(self._before) ** 2
        self._limits = np.sqrt(variances.clip(0)) * (*[COLOUR_FLICKER] * 3, DEPTH_FLICKER, 0)
        self._limits += (*[MAX_LEVELS] * 3, hypothesis.agreement.depth.tolerance, MAX_NEW_HOLES)

    def carried(
        self, observation: Observation, camera_rotation: Array | None = None
    ) -> Detection | None:
        """Return the detection in a later frame, unless the camera or the scene has changed."""
        has_moved = camera_rotation is not None or observation.camera != self._camera
        if has_moved or observation.depth is None:
            return None
        has_changed = np.abs(_cell_means(self._samples(observation) - self._before)) > self._limits
        return None if has_changed.any(axis=2).sum() > MAX_CHANGED_CELLS else self._detection

    def _samples(self, observation: Observation) -> Array:
        """Return each point's colour, how far behind it the depth is, and 1 if that is NaN."""
        assert observation.depth is not None
        behind = observation.depth.measure(self._points)[:, 2] - self._points[:, 2]
        behind = behind.clip(-self._diameter, self._diameter).reshape(self._pixels.shape[:2])
        colours = cv2.remap(observation.image, self._pixels, None, cv2.INTER_LINEAR)
        return np.dstack([colours, behind, np.isnan(behind)])


def _cell_means(samples: Array) -> Array:
    """A NaN counts as zero."""
    known = np.where(np.isnan(samples), 0, samples)
    return cv2.resize(known, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
