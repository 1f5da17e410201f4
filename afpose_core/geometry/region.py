"""A box in space, such as the inside of a bin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import SettingsError
from afpose_core.geometry.pose import Pose


@dataclass(frozen=True, eq=False)
class Region:
    """`bounds` (2, 3) are its lowest and highest corner, in a frame that lies at `pose`."""

    bounds: Array
    pose: Pose = field(default_factory=Pose.identity)

    @classmethod
    def from_corners(cls, numbers: Sequence[float]) -> Region:
        """Take two opposite corners, in either order, as x0, y0, z0, x1, y1, z1."""
        corners = np.ravel(np.array(numbers, float))
        if len(corners) != 6 or not np.isfinite(corners).all():
            raise SettingsError(f"a region is six finite numbers, X0,Y0,Z0,X1,Y1,Z1, not {numbers}")
        bounds = np.sort(corners.reshape(2, 3), axis=0)
        if flat := [axis for axis, low, high in zip("xyz", *bounds, strict=True) if low == high]:
            raise SettingsError(
                f"the region is empty, since both its corners have the same {flat[0]}: "
                "give them as X0,Y0,Z0,X1,Y1,Z1"
            )
        return cls(bounds)

    def seen_from(self, new_from_old: Pose) -> Region:
        return replace(self, pose=new_from_old @ self.pose)

    def distances(self, points: Array) -> Array:
        """Return how far outside it each point (..., 3) is, which is 0 for one inside."""
        own = (points - self.pose.translation) @ self.pose.rotation
        return np.asarray(np.linalg.norm(own - own.clip(*self.bounds), axis=-1))
