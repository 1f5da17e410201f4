"""Operations on rotation matrices."""

import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array


def nearest_rotation(matrix: Array) -> Array:
    """Return the rotation closest to a 3 × 3 matrix."""
    left, _, right = np.linalg.svd(matrix)
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    return np.asarray(left @ right)


def rotation_from_axis_angle(vector: Array) -> Array:
    """Return the rotations (..., 3, 3) about vectors (..., 3) by their lengths."""
    return np.asarray(Rotation.from_rotvec(np.array(vector, float)).as_matrix())


def rotation_from_columns(columns: Array) -> Array:
    """Return the rotation whose first two columns follow six numbers, by Gram-Schmidt."""
    first = columns[:3] / np.linalg.norm(columns[:3])
    second = columns[3:] - first * (first @ columns[3:])
    second = second / np.linalg.norm(second)
    return np.stack([first, second, np.cross(first, second)], axis=1)


def rotation_towards(ray: Array) -> Array:
    """Return the shortest rotation that takes the optical axis onto a ray."""
    sine = math.hypot(ray[0], ray[1])
    axis = (-ray[1] / sine, ray[0] / sine, 0.0) if sine > 0 else (1.0, 0.0, 0.0)
    return cv2.Rodrigues(np.multiply(axis, math.atan2(sine, ray[2])))[0]


def angle_between(first: Array, second: Array) -> float:
    """Return the geodesic angle between two rotations."""
    (a, b, c), (d, e, f), (g, h, i) = (first.T @ second).tolist()
    return math.atan2(math.hypot(h - f, c - g, d - b), a + e + i - 1)


def relative_axis_angles(rotations: Array, reference: Array) -> Array:
    """Return the axis-angles (n, 3) that lead from a rotation to others, by under 180°."""
    relative = (rotations @ reference.T).reshape(-1, 9)
    sines = (relative[:, [7, 2, 3]] - relative[:, [5, 6, 1]]) / 2
    sine = np.sqrt(np.einsum("nk,nk->n", sines, sines)) + 1e-300
    return np.asarray(
        sines * (np.arctan2(sine, (relative[:, ::4].sum(axis=1) - 1) / 2) / sine)[:, None]
    )


def rotation_about_z(angle: float) -> Array:
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def axis_angle_from_rotation(rotation: Array) -> Array:
    """Return the axis of a rotation, as long as its angle."""
    (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
    sine, cosine = math.hypot(h - f, c - g, d - b) / 2, (a + e + i - 1) / 2
    if cosine < -0.9:
        # Near 180° the axis is lost in rounding. SciPy finds it, but is ten times slower.
        return np.asarray(Rotation.from_matrix(rotation).as_rotvec())
    scale = math.atan2(sine, cosine) / (2 * sine) if sine else 0.0
    return np.array([(h - f) * scale, (c - g) * scale, (d - b) * scale])
