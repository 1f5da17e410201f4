"""The motions that lay most of a mesh's surface on itself, but not all, and their groups."""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import (
    angle_between,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
)
from afpose_core.geometry.self_motions import NEAR_TOLERANCE, self_motions
from afpose_core.geometry.symmetry import Symmetries
from afpose_core.geometry.symmetry_groups import (
    SymmetryAxis,
    generated_group,
    rotation_angles,
)
from afpose_core.geometry.symmetry_search import (
    find_symmetries,
    fixed_point,
    largest_group,
    motion_axes,
)

# Near-symmetries whose overlaps are this close are broken by the same feature.
SAME_OVERLAP = 0.03
DISTINCT_ANGLE = np.radians(25)


def near_symmetries(
    mesh: Mesh, symmetries: Symmetries | None = None, *, min_overlap: float = 0.75, limit: int = 12
) -> list[Pose]:
    """Return motions, in the object's frame, that lay `min_overlap` of the surface on itself.

    Each is 25° or more from the others and from the identity, allowing for `symmetries`, which are
    the shape's own by default. Those that fit best and differ most from the rest come first.
    """
    search = self_motions(mesh)
    symmetries = find_symmetries(mesh) if symmetries is None else symmetries
    equivalents = symmetries.transforms(72)[0]
    # A screw looks the same halfway between two symmetries of its socket, where no alignment stops.
    halves = [_half_of(one, mesh.surface_centre) for one in symmetries.discrete]
    poses = [*map(search.as_pose, search.motions), *halves]
    overlaps = np.append(search.overlaps, [search.overlap(search.as_motion(x)) for x in halves])
    rotations, chosen = np.array([pose.rotation for pose in poses]), list[Pose]()
    apart, latest = np.full(len(poses), np.pi / 2), np.eye(3)
    while len(chosen) < limit:
        apart = np.minimum(apart, rotation_angles(rotations, latest @ equivalents).min(axis=1))
        allowed = (apart >= DISTINCT_ANGLE) & (overlaps >= min_overlap)
        if not allowed.any():
            break
        chosen.append(poses[np.where(allowed, overlaps + 0.2 * apart, 0).argmax()])
        latest = chosen[-1].rotation
    return chosen


def _half_of(motion: Pose, centre: Array) -> Pose:
    rotation = rotation_from_axis_angle(axis_angle_from_rotation(motion.rotation) / 2)
    return Pose(rotation, centre - rotation @ centre)


def enclosing_group(
    mesh: Mesh, motion: Pose, symmetries: Symmetries
) -> tuple[list[SymmetryAxis], Array] | None:
    """Return the generators and centre of a group that has `symmetries` and a near-symmetry.

    It is the group that the shape would have without the feature that the motion moves, or else
    the one about the motion's own axis. There is none if repeating the motion never brings the
    object back, as when it slides a bar along itself.
    """
    search = self_motions(mesh)
    own = search.as_motion(motion)
    least = search.overlap(own) - SAME_OVERLAP

    def nearly_fits(other: Array) -> bool:
        return search.overlap(other) >= least

    holds = search.fits if search.fits(own) else nearly_fits
    axis, centre = motion_axes(own[None])[0], fixed_point(own[None])
    angle = max(angle_between(motion.rotation, np.eye(3)), DISTINCT_ANGLE)
    steps = round(2 * np.pi / angle)
    wanted = [motion, *map(Pose, *symmetries.transforms(5))]
    for generators, point in (
        largest_group(search, holds, holds),
        search.in_mesh_frame([(axis, steps)], centre),
    ):
        group = generated_group(generators, point)
        if all(
            _distance_to(group, one, mesh) <= 2 * NEAR_TOLERANCE * mesh.diameter for one in wanted
        ):
            return generators, point
    return None


def _distance_to(group: Symmetries, motion: Pose, mesh: Mesh) -> float:
    """Return how far a motion puts any of a mesh from where the group's closest member does."""
    member = group.closest(Pose.identity(), motion)
    return float(np.linalg.norm(member.apply(mesh.hull) - motion.apply(mesh.hull), axis=1).max())
