"""The symmetries that follow from a few rotations about one point."""

from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import SettingsError
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.geometry.symmetry import Symmetries

MAX_GROUP = 120
SAME_ANGLE = np.radians(2)

# An axis and its order: the number of equal steps in 360°, or None for a continuous symmetry.
SymmetryAxis = tuple[Array, int | None]


def generated_group(generators: Sequence[SymmetryAxis], centre: Array) -> Symmetries:
    """Return the group of symmetries that some axes through `centre` generate."""
    spins = [axis for axis, order in generators if order is None][:1]
    if spins:
        # Beside a continuous symmetry, the only other one swaps the ends of its axis.
        across = [axis for axis, _ in generators if abs(axis @ spins[0]) < np.sin(SAME_ANGLE)]
        generators = [(axis, 2) for axis in across[:1]]
    steps = [
        rotation_from_axis_angle(axis * 2 * np.pi / (order or 1)) for axis, order in generators
    ]
    group = [np.eye(3)]
    for known in group:
        for step in steps:
            if rotation_angles(np.array(group), step @ known).min() > SAME_ANGLE:
                group.append(step @ known)
        if len(group) > MAX_GROUP:
            raise SettingsError("no object has all these symmetries: give them with --symmetry")
    return Symmetries(
        tuple(Pose(rotation, centre - rotation @ centre) for rotation in group[1:]),
        tuple((axis, centre) for axis in spins),
    )


def rotation_angles(first: Array, second: Array) -> Array:
    """Return the angles between rotations (n, 3, 3) and one other, or each of several (n, m)."""
    traces = np.tensordot(first, second, ((-2, -1), (-2, -1)))
    return np.asarray(np.arccos(((traces - 1) / 2).clip(-1, 1)))
