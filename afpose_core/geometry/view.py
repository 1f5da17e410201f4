"""A virtual camera that shares a real camera's centre."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.camera import Camera
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import rotation_about_z, rotation_towards
from afpose_core.geometry.warping import reproject


@dataclass(frozen=True, eq=False)
class View:
    """A `camera`, rotated by `camera_from_view`. Any real image can be resampled into it."""

    camera: Camera
    camera_from_view: Array

    @classmethod
    def from_target(cls, centre: Array, *, span: float, pixels: int, roll: float = 0.0) -> View:
        """Return the square view that looks at a point, and spans `span` metres there."""
        focal, middle = pixels * float(np.linalg.norm(centre)) / span, (pixels - 1) / 2
        camera = Camera(focal, focal, middle, middle, (pixels, pixels))
        return cls(camera, rotation_towards(centre) @ rotation_about_z(roll))

    def from_frame(self, image: Array, camera: Camera) -> Array:
        """Return what this view sees of a real camera's image."""
        if self._equals(camera):
            return image
        return reproject(image, camera, self.camera, self.camera_from_view)

    def to_frame(self, image: Array, camera: Camera) -> Array:
        """Return an image of this view as it lies in a real camera's frame."""
        if self._equals(camera):
            return image
        return reproject(image, self.camera, camera, self.camera_from_view.T)

    def pose_in_camera(self, view_from_object: Pose) -> Pose:
        return Pose.from_rotation(self.camera_from_view) @ view_from_object

    def pose_in_view(self, camera_from_object: Pose) -> Pose:
        return Pose.from_rotation(self.camera_from_view.T) @ camera_from_object

    def _equals(self, camera: Camera) -> bool:
        return camera == self.camera and np.array_equal(self.camera_from_view, np.eye(3))
