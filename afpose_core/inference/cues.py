"""Signs that the refiner's pose may be wrong. Each is about zero at best, and worse if larger."""

from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.inference.refining import Look
from afpose_core.models.error_model import DIRECTIONS, Sides

# `DIRECTIONS` are about this far apart.
DIRECTION_STEP = 0.28
RING = np.array([(np.cos(a), np.sin(a), 0) for a in np.arange(16) * np.pi / 8])


def doubt(looks: Sequence[Look]) -> float:
    """Return how far the points miss their rays, as a multiple of what is usual on a good view."""
    return float(np.sqrt(-np.log2(np.mean([look.support for look in looks]) * 0.999)) / 0.3)


def surprise(looks: Sequence[Look]) -> float:
    return float(np.mean([look.surprise for look in looks]))


def look_cues(looks: Sequence[Look], pose: Pose, body: Body, camera: Camera) -> dict[str, float]:
    first, aim = looks[0], rotation_towards(pose.translation)
    rim = pose.translation + RING @ aim.T * (0.35 * body.diameter)
    cues = {
        "doubt": np.log(doubt(looks)),
        "surprise": np.log(surprise(looks)),
        "cut_off": 1 - camera.contains(camera.project(rim)).mean(),
        "blur": _blur(first),
    }
    if len(looks) > 1:
        changes = np.array([look.belief.pose.change_from(pose) for look in looks])
        turns, shifts = (np.sqrt(np.mean(part**2)) for part in (changes[:, 3:], changes[:, :3]))
        cues["turn_between_looks"] = np.log1p(turns / 0.02)
        cues["shift_between_looks"] = np.log1p(shifts / body.diameter / 0.03)
    return {name: float(value) for name, value in cues.items()}


def spread_cues(covariance: Array, body: Body) -> dict[str, float]:
    variances = np.diagonal(covariance)
    return {
        "shift_deviation": float(np.log1p(np.sqrt(variances[:3].sum()) / body.diameter / 0.1)),
        "turn_deviation": float(np.log1p(np.sqrt(variances[3:].sum()) / 0.1)),
    }


class SideCues:
    """Compares a look with what the object's side that it shows should be like."""

    def __init__(self, sides: Sides, body: Body) -> None:
        self._body, self._lean = body, sides.lean
        self._areas, self._trained = sides.as_arrays()

    def __call__(self, look: Look, pose: Pose) -> dict[str, float]:
        body, distance = self._body, np.linalg.norm(pose.translation)
        nearness = DIRECTIONS @ pose.towards_eye()
        area = np.average(self._areas, weights=np.exp(60 * (nearness - 1))) * body.diameter**2
        cell = distance / look.view.camera.fx * len(look.crop) / len(look.mask)
        visible = look.mask[look.mask > 0.1].sum() * cell**2 / max(area, 1e-12)
        gap = np.arccos(nearness[self._trained].max(initial=-1).clip(-1, 1))
        lean = body.symmetries.lean(rotation_towards(pose.translation).T @ pose.rotation, body.up)
        return {
            "hidden": float(max(0, -np.log(visible))),
            "untrained_side": float(max(0, gap - DIRECTION_STEP)),
            "untrained_lean": max(0, abs(lean) - self._lean),
        }


def _blur(look: Look) -> float:
    """Return how little is lost by smoothing the crop, in the direction where that is least."""
    near = cv2.resize(cv2.blur(look.mask, (3, 3)), look.crop.shape[:2])
    grey = cv2.cvtColor(look.crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    tensors = []
    for sigma in (0.7, 2.5):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        slopes = np.array([cv2.Sobel(smooth, -1, x, 1 - x).ravel() for x in (0, 1)])
        tensors.append((slopes * near.ravel()) @ slopes.T + np.eye(2))
    sharpness = np.linalg.eigvals(np.linalg.solve(tensors[1], tensors[0])).real.min()
    return float(1 / max(sharpness, 0.5))
