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

# An axis, and how many steps make a whole turn about it. None is a continuous symmetry.
Turn = tuple[Array, int | None]


def generated_group(turns: Sequence[Turn], centre: Array) -> Symmetries:
    """Return all that some turns generate. An order of `None` is a continuous symmetry."""
    spins = [axis for axis, order in turns if order is None][:1]
    if spins:
        # With every turn about one axis, the only other symmetry is to swap its ends.
        across = [axis for axis, _ in turns if abs(axis @ spins[0]) < np.sin(SAME_ANGLE)]
        turns = [(axis, 2) for axis in across[:1]]
    steps = [rotation_from_axis_angle(axis * 2 * np.pi / (order or 1)) for axis, order in turns]
    group = [np.eye(3)]
    for known in group:
        for step in steps:
            if rotation_angles(np.array(group), step @ known).min() > SAME_ANGLE:
                group.append(step @ known)
        if len(group) > MAX_GROUP:
            raise SettingsError("no object has all these symmetries: give them with --symmetry")
    return Symmetries(
        tuple(Pose(turn, centre - turn @ centre) for turn in group[1:]),
        tuple((axis, centre) for axis in spins),
    )


def rotation_angles(first: Array, second: Array) -> Array:
    """Return the angles between rotations (n, 3, 3) and one other, or each of several (n, m)."""
    traces = np.tensordot(first, second, ((-2, -1), (-2, -1)))
    return np.asarray(np.arccos(((traces - 1) / 2).clip(-1, 1)))
