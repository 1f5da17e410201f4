"""What is known about a rigid object, whichever file it came from."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import angle_between
from afpose_core.geometry.symmetry import Symmetries

# Two estimates whose centres line up to this share of a diameter are of the same instance.
SAME_INSTANCE = 0.25
# Poses that are closer than this, in diameters and in radians, are the same.
SAME_POSE = 0.1, 0.35
# Imported weights do not tell an object's size.
UNKNOWN_DIAMETER = 0.1


@dataclass(frozen=True, eq=False)
class Body:
    """An object's facts, in its own frame.

    A pose is *centred* if its origin is the body's `centre`. Solving uses those, because a
    rotation about a far origin would be mostly a translation.
    """

    name: str
    centre: Array
    diameter: float
    symmetries: Symmetries = field(default_factory=Symmetries)
    up: Array = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))
    mesh: Mesh | None = None

    def centred(self, pose: Pose) -> Pose:
        return Pose(pose.rotation, pose.apply(self.centre))

    def uncentred(self, centred: Pose) -> Pose:
        return Pose(centred.rotation, centred.apply(-self.centre))

    def nearest_equivalent(self, centred: Pose, reference: Pose) -> Pose:
        """Return the centred pose's symmetric equivalent that is rotated least from `reference`."""
        if not self.symmetries:
            return centred
        return self.centred(self.symmetries.closest(self.uncentred(centred), reference))

    def is_same_pose(self, first: Pose, second: Pose, share: float = 1.0) -> bool:
        """Tell whether two centred poses agree up to symmetry, within a share of `SAME_POSE`."""
        if math.dist(first.translation, second.translation) > self.diameter / 2:
            return False
        equivalent = self.nearest_equivalent(first, second)
        distance = math.dist(equivalent.translation, second.translation) / self.diameter
        angle = angle_between(equivalent.rotation, second.rotation)
        return bool(distance < share * SAME_POSE[0] and angle < share * SAME_POSE[1])

    def is_same_instance(self, first: Array, second: Array) -> bool:
        """Tell whether two centres in a camera's frame line up. Their distances are less sure."""
        one, other = first.tolist(), second.tolist()
        scale = math.hypot(*other) / (math.hypot(*one) or math.inf)
        return math.dist([x * scale for x in one], other) < SAME_INSTANCE * self.diameter
