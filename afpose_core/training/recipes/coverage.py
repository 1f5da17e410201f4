"""The views of an object that a recording has, and those that it lacks."""

from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
from afpose_core.geometry import Pose
from afpose_core.geometry.named_views import ABOVE, HEIGHTS, SIDES
from afpose_core.geometry.viewpoints import UP_AXES, ViewRange, orbit_rotation
from afpose_core.training.synthesis.subjects import allocentric

# Training's renders stray about this far from the recorded views.
NEAR = np.radians(25)
BELOW = np.radians(-40)


def recorded_range(known: KnownObject, poses: Sequence[Pose], up: Array) -> ViewRange:
    """Return the range that holds every pose, about the mesh's axis that is nearest to `up`."""
    axes = {name: -orbit_rotation(0, 0, up=name)[1] for name in UP_AXES}
    name = max(axes, key=lambda name: axes[name] @ up)
    rotations, distances = zip(*(allocentric(pose, known) for pose in poses), strict=True)
    flips = known.symmetries.transforms(1)[0]
    # Of the symmetric equivalents, take the one that is seen from highest up.
    heights = (-np.array(rotations)[:, 2] @ (flips @ axes[name]).T).max(axis=1)
    elevations = np.arcsin(heights.clip(-1, 1))
    return ViewRange(
        (min(distances), max(distances)),
        (float(elevations.min()), float(elevations.max())),
        max(abs(known.symmetries.roll(rotation, axes[name])) for rotation in rotations),
        name,
    )


def missing_views(known: KnownObject, poses: Sequence[Pose], up: Array) -> list[str]:
    """Name the views that no pose is near. The front is the side that the first pose shows."""
    eyes = np.array([-allocentric(pose, known)[0][2] for pose in poses])
    level = eyes - np.outer(eyes @ up, up)
    # A view from straight above shows no side.
    front = next((one for one in level if np.linalg.norm(one) > 0.1), np.cross(up, np.roll(up, 1)))
    front = front / np.linalg.norm(front)
    angles = np.array([*SIDES.values()])[:, None]
    sides = np.cos(angles) * front + np.sin(angles) * np.cross(up, front)
    seen = np.einsum("tij,vj->tvi", known.symmetries.transforms(24)[0], eyes).reshape(-1, 3)

    def lacks(direction: Array) -> bool:
        return bool((seen @ direction).max() < np.cos(NEAR))

    names = [ABOVE] if lacks(up) else []
    for height, elevation in (HEIGHTS | {"below": BELOW}).items():
        directions = np.cos(elevation) * sides + np.sin(elevation) * up
        absent = [side for side, one in zip(SIDES, directions, strict=True) if lacks(one)]
        if absent:
            where = "all round" if len(absent) == len(SIDES) else f"at {', '.join(absent)}"
            names.append(f"{height}, {where}")
    return [*names, "straight below"] if lacks(-up) else names
