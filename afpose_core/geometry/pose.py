"""A rigid transform."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import axis_angle_from_rotation


@dataclass(frozen=True, eq=False)
class Pose:
    """A rotation (3, 3) and then a translation (3,) in metres.

    An object's pose is `camera_from_object`, in the optical frame: x right, y down, z forward.
    """

    rotation: Array
    translation: Array

    @classmethod
    def identity(cls) -> Pose:
        return cls.from_rotation(np.eye(3))

    @classmethod
    def from_rotation(cls, rotation: Array) -> Pose:
        return cls(rotation, np.zeros(3))

    @classmethod
    def from_quaternion_xyzw(cls, quaternion: ArrayLike, translation: ArrayLike) -> Pose:
        rotation = Rotation.from_quat(np.array(quaternion, float)).as_matrix()
        return cls(rotation, np.array(translation, float))

    def as_quaternion_xyzw(self) -> Array:
        """Return the unit quaternion whose w is not negative."""
        axis_angle = axis_angle_from_rotation(self.rotation)
        half = math.hypot(*axis_angle) / 2
        return np.append(axis_angle * (math.sin(half) / half / 2 if half else 0), math.cos(half))

    @classmethod
    def from_matrix(cls, matrix: Array) -> Pose:
        return cls(matrix[:3, :3], matrix[:3, 3])

    def as_matrix(self) -> Array:
        return np.vstack([np.column_stack([self.rotation, self.translation]), [0, 0, 0, 1]])

    def apply(self, points: Array) -> Array:
        """Transform points (..., 3)."""
        return np.asarray(points @ self.rotation.T + self.translation)

    def inverse(self) -> Pose:
        return Pose(self.rotation.T, -self.rotation.T @ self.translation)

    def direction_to_camera(self) -> Array:
        """Return the unit direction from an object to the camera, in the object's frame."""
        return np.asarray(-self.translation @ self.rotation / np.linalg.norm(self.translation))

    def retract(self, tangent: Array) -> Pose:
        """Apply a tangent vector (6,): a translation, and an axis-angle about this pose's origin.

        Both are along the axes of the frame that the pose is in, so the group is R³ × SO(3).
        """
        return Pose(cv2.Rodrigues(tangent[3:])[0] @ self.rotation, self.translation + tangent[:3])

    def log_from(self, other: Pose) -> Array:
        """Return the tangent vector (6,) with which `other.retract` gives this pose."""
        axis_angle = axis_angle_from_rotation(self.rotation @ other.rotation.T)
        return np.concatenate([self.translation - other.translation, axis_angle])

    def __matmul__(self, other: Pose) -> Pose:
        return Pose(self.rotation @ other.rotation, self.apply(other.translation))
