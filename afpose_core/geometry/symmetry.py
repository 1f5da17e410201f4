"""The transforms that leave an object looking the same."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle


@dataclass(frozen=True, eq=False)
class Symmetries:
    """BOP's two kinds, in the object's frame.

    `discrete` leaves out the identity. Each of `continuous` is an axis and a point on it.
    """

    discrete: tuple[Pose, ...] = ()
    continuous: tuple[tuple[Array, Array], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.discrete or self.continuous)

    def transforms(self, steps: int = 360) -> tuple[Array, Array]:
        """Return every symmetry's rotation (n, 3, 3) and translation (n, 3), the identity first.

        A continuous symmetry is sampled in `steps`.
        """
        rotations = [np.eye(4)[None]]
        for axis, point in self.continuous:
            angles = np.arange(1, steps)[:, None] * 2 * np.pi / steps
            about_axis = np.tile(np.eye(4), (steps - 1, 1, 1))
            about_axis[:, :3, :3] = rotation_from_axis_angle(angles * axis / np.linalg.norm(axis))
            about_axis[:, :3, 3] = point - about_axis[:, :3, :3] @ point
            rotations.append(about_axis)
        flips = np.array([np.eye(4), *(pose.as_matrix() for pose in self.discrete)])
        matrices = (np.concatenate(rotations)[None] @ flips[:, None]).reshape(-1, 4, 4)
        return matrices[:, :3, :3], matrices[:, :3, 3]

    @cached_property
    def _fine_transforms(self) -> tuple[Array, Array]:
        rotations, translations = self.transforms(1440)
        return np.ascontiguousarray(rotations), translations

    def roll(self, rotation: Array, up: Array) -> float:
        """Return the clockwise angle of `up` from the image's vertical, least over equivalents."""
        ups = np.array([up, *(pose.rotation @ up for pose in self.discrete)]) @ rotation.T
        return float(min(np.arctan2(ups[:, 0].copy(), -ups[:, 1]), key=abs))

    def closest(self, pose: Pose, reference: Pose) -> Pose:
        """Return the symmetric equivalent of `pose` that is rotated least from `reference`."""
        if not self:
            return pose
        rotations, translations = self._fine_transforms
        best = (rotations.reshape(-1, 9) @ (pose.rotation.T @ reference.rotation).ravel()).argmax()
        return pose @ Pose(rotations[best], translations[best])
