"""A flat board of square markers that is rigid in an object's frame."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.pose import Pose

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


@dataclass(frozen=True, eq=False)
class Board:
    """The board lies in its own z = 0 plane, centred on the origin, with z towards the cameras.

    `size` is its width and height, and `markers` (n, 4, 2) the corners of each black square.
    """

    object_from_board: Pose
    size: Array
    markers: Array

    @property
    def outline(self) -> Array:
        return np.asarray((UNIT_SQUARE - 0.5) * self.size)

    @property
    def marker_side(self) -> float:
        return mean_side(self.markers)

    def ray_from_plane(self, camera_from_object: Pose) -> Array:
        """Return the 3 × 3 matrix that takes (x, y, 1) on the board into the camera's frame."""
        return (camera_from_object @ self.object_from_board).as_matrix()[:3, [0, 1, 3]]


def mean_side(squares: Array) -> float:
    return float(np.linalg.norm(squares - np.roll(squares, 1, axis=-2), axis=-1).mean())


def grown(squares: Array, margin: float) -> Array:
    """Add a margin, as a share of the side, around squares (..., 4, 2)."""
    centres = squares.mean(axis=-2, keepdims=True)
    return np.asarray(centres + (squares - centres) * (1 + 2 * margin))


def homogeneous(points: Array) -> Array:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def transformed(homography: Array, points: Array) -> Array:
    """Apply a homography to points (..., 2). One at or beyond its horizon becomes NaN."""
    mapped = homogeneous(points) @ homography.T
    return np.asarray(mapped[..., :2] / np.where(mapped[..., 2:] > 1e-12, mapped[..., 2:], np.nan))
