"""Signs that the refiner's pose may be wrong. Each is about zero at best, and worse if larger."""

from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.inference.neural.refiner import Correspondences
from afpose_core.models.error_model import DIRECTIONS, ViewpointTable

# `DIRECTIONS` are about this far apart, in radians.
DIRECTION_STEP = 0.28
RING = np.array([(np.cos(a), np.sin(a), 0) for a in np.arange(16) * np.pi / 8])


def residual(crops: Sequence[Correspondences]) -> float:
    """Return the points' distance from their rays, as a multiple of that in a good view."""
    return float(np.sqrt(-np.log2(np.mean([crop.support for crop in crops]) * 0.999)) / 0.3)


def normalised_residual(crops: Sequence[Correspondences]) -> float:
    return float(np.mean([crop.normalised_residual for crop in crops]))


def of_crops(
    crops: Sequence[Correspondences], pose: Pose, body: Body, camera: Camera
) -> dict[str, float]:
    rim = pose.translation + RING @ rotation_towards(pose.translation).T * (0.35 * body.diameter)
    features = {
        "residual": np.log(residual(crops)),
        "normalised_residual": np.log(normalised_residual(crops)),
        "truncation": 1 - camera.contains(camera.project(rim)).mean(),
        "blur": _blur(crops[0]),
    }
    if len(crops) > 1:
        changes = np.array([crop.belief.pose.log_from(pose) for crop in crops])
        rotation, translation = (np.sqrt(np.mean(x**2)) for x in (changes[:, 3:], changes[:, :3]))
        features["rotation_between_crops"] = np.log1p(rotation / 0.02)
        features["translation_between_crops"] = np.log1p(translation / body.diameter / 0.03)
    return {name: float(value) for name, value in features.items()}


def of_covariance(covariance: Array, body: Body) -> dict[str, float]:
    variances = np.diagonal(covariance)
    return {
        "translation_std": float(np.log1p(np.sqrt(variances[:3].sum()) / body.diameter / 0.1)),
        "rotation_std": float(np.log1p(np.sqrt(variances[3:].sum()) / 0.1)),
    }


class ViewpointFeatures:
    """Compares a crop with what the object should look like from that viewpoint."""

    def __init__(self, table: ViewpointTable, body: Body) -> None:
        self._body, self._roll = body, table.roll
        self._areas, self._trained = table.as_arrays()

    def __call__(self, crop: Correspondences, pose: Pose) -> dict[str, float]:
        body, distance = self._body, np.linalg.norm(pose.translation)
        cosines = DIRECTIONS @ pose.direction_to_camera()
        area = np.average(self._areas, weights=np.exp(60 * (cosines - 1))) * body.diameter**2
        cell = distance / crop.view.camera.fx * len(crop.crop) / len(crop.mask)
        visible = crop.mask[crop.mask > 0.1].sum() * cell**2 / max(area, 1e-12)
        to_trained = np.arccos(cosines[self._trained].max(initial=-1).clip(-1, 1))
        roll = body.symmetries.roll(rotation_towards(pose.translation).T @ pose.rotation, body.up)
        return {
            "occlusion": float(max(0, -np.log(visible))),
            "untrained_viewpoint": float(max(0, to_trained - DIRECTION_STEP)),
            "untrained_roll": max(0, abs(roll) - self._roll),
        }


def _blur(crop: Correspondences) -> float:
    """Return how little is lost by smoothing the crop, in the direction where that is least."""
    near = cv2.resize(cv2.blur(crop.mask, (3, 3)), crop.crop.shape[:2])
    grey = cv2.cvtColor(crop.crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    tensors = []
    for sigma in (0.7, 2.5):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        slopes = np.array([cv2.Sobel(smooth, -1, x, 1 - x).ravel() for x in (0, 1)])
        tensors.append((slopes * near.ravel()) @ slopes.T + np.eye(2))
    sharpness = np.linalg.eigvals(np.linalg.solve(tensors[1], tensors[0])).real.min()
    return float(1 / max(sharpness, 0.5))
