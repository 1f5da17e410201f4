"""A mesh's exact symmetries, found from its shape and its print.

The motions that lay the mesh on itself within its own accuracy give the axes of a group, which is
then checked in turn.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.geometry.self_motions import SelfMotions, self_motions
from afpose_core.geometry.symmetry import Symmetries
from afpose_core.geometry.symmetry_groups import (
    MAX_GROUP,
    SAME_ANGLE,
    SymmetryAxis,
    generated_group,
    rotation_angles,
)

# A scan has n corners if a rotation by 180°/n leaves a residual of MIN_CORNER or more, and
# CORNER_CONTRAST times that of a rotation by 360°/n.
MIN_CORNER, CORNER_CONTRAST, MAX_CORNERS = 0.005, 2.0, 24
SAME_AXIS = np.radians(6)
# The angle between two of the highest-order axes of a tetrahedron, a cube and an icosahedron.
POLYHEDRAL_ANGLES = {3: np.arccos(1 / 3), 4: np.pi / 2, 5: np.arctan(2)}


def find_symmetries(mesh: Mesh, *, with_colours: bool = False) -> Symmetries:
    """Return the rotations that leave the shape as it is, and if asked its print too."""
    search = self_motions(mesh)
    holds = search.fits_with_colours if with_colours and mesh.is_patterned else search.fits
    return generated_group(*largest_group(search, holds, search.fits))


def largest_group(
    search: SelfMotions, holds: Callable[[Array], bool], gives_axis: Callable[[Array], bool]
) -> tuple[list[SymmetryAxis], Array]:
    """Return the generators and centre of the largest group for whose motions `holds` is true.

    Its axes are those of the motions found for which `gives_axis` is true.
    """
    # Every cyclic group has a rotation of 120° or more, and smaller ones fix their axes poorly.
    wide = search.motions[rotation_angles(search.motions[:, :3, :3], np.eye(3)) > np.radians(100)]
    # Where only a small hole fixes a half turn's axis, the principal axes are more exact.
    principal = np.array([rotation_about(axis, np.zeros(3), 0.5) for axis in np.eye(3)])
    wide = np.concatenate([wide, principal] if search.is_scan else [principal, wide])
    # No symmetry slides along its axis, but aligning a thin-walled tube with itself may.
    axes = motion_axes(wide)
    wide[:, :3, 3] -= axes * np.einsum("nk,nk->n", axes, wide[:, :3, 3])[:, None]
    found: list[tuple[Array, int | None, Array]] = []
    for parallel in _by_axis(wide):
        # A cylinder's half turns about the axes across it are all equivalent.
        if len(found) > 3 and any(order is None or order > 5 for _, order, _ in found):
            break
        if len(motions := np.array([*filter(gives_axis, parallel[:6])])):
            axis, centre = _common_axis(motions), fixed_point(motions)
            order = _order(axis, centre, holds)
            if search.is_scan:
                order = _count_corners(search, axis, centre, order) or order
            if order != 1:
                found.append((axis, order, motions))
    if not found:
        return [], search.surface.origin
    (axis, order, motions), *others = sorted(found, key=lambda one: -(one[1] or MAX_GROUP))
    for other, other_order, more in others:
        is_polyhedral = order == other_order and order in POLYHEDRAL_ANGLES
        angle = POLYHEDRAL_ANGLES[order or 0] if is_polyhedral else np.pi / 2
        if abs(np.arccos(np.abs(axis @ other).clip(0, 1)) - angle) > SAME_AXIS:
            continue
        across = (other - axis * (axis @ other)) * np.copysign(1, axis @ other)
        second = axis * np.cos(angle) + across / np.linalg.norm(across) * np.sin(angle)
        generators = [(axis, order), (second, order if is_polyhedral else 2)]
        centre = fixed_point(np.concatenate([motions, more]))
        members = generated_group(generators, centre).discrete
        if all(holds(pose.as_matrix()) for pose in members[:: len(members) // 8 + 1]):
            return search.in_mesh_frame(generators, centre)
    return search.in_mesh_frame([(axis, order)], fixed_point(motions))


def _count_corners(
    search: SelfMotions, axis: Array, centre: Array, order: int | None
) -> int | None:
    """Return the number of corners or teeth about an axis, where `order` passes over them.

    A bolt's corners are no higher than a scan's faults may be. But whole steps from one to the
    next fit far better than half steps do, and faults are not so regular.
    """

    def misfit(share: float) -> float:
        distances = search.surface.distances(rotation_about(axis, centre, share), 1500, 0.0)
        return float(np.quantile(distances, 0.985))

    for count in range(3, MAX_CORNERS + 1):
        if order is None or (order > count and order % count == 0):
            whole = max(misfit(1 / count), misfit(count // 2 / count))
            least = max(CORNER_CONTRAST * whole, MIN_CORNER + search.facet_error)
            if misfit(0.5 / count) > least and misfit((count // 2 - 0.5) / count) > least:
                return count
    return None


def motion_axes(motions: Array) -> Array:
    vectors = Rotation.from_matrix(motions[:, :3, :3]).as_rotvec()
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _by_axis(motions: Array) -> list[Array]:
    """Group motions whose axes are parallel. Those with the most members come first."""
    groups = []
    while len(motions):
        axes = motion_axes(motions)
        parallel = np.abs(axes @ axes[0]) > np.cos(SAME_ANGLE)
        groups.append(motions[parallel])
        motions = motions[~parallel]
    return sorted(groups, key=lambda group: -len(group))


def _common_axis(motions: Array) -> Array:
    axes = motion_axes(motions)
    return np.asarray(np.linalg.eigh(axes.T @ axes)[1][:, -1])


def fixed_point(motions: Array) -> Array:
    """Return the point that motions move least. Along a common axis, it is nearest the origin."""
    system = (np.eye(3) - motions[:, :3, :3]).reshape(-1, 3)
    return np.asarray(np.linalg.lstsq(system, motions[:, :3, 3].ravel(), rcond=0.05)[0])


def rotation_about(axis: Array, centre: Array, share: float) -> Array:
    """Return the rotation by a share of 360°, as a 4 × 4 matrix."""
    rotation = rotation_from_axis_angle(axis * 2 * np.pi * share)
    return Pose(rotation, centre - rotation @ centre).as_matrix()


def _order(axis: Array, centre: Array, holds: Callable[[Array], bool]) -> int | None:
    """Return the most equal steps about an axis that all hold, or None if any angle does."""

    def holds_at(share: float) -> bool:
        return holds(rotation_about(axis, centre, share))

    if all(holds_at(share) for share in (0.382, 0.236, 0.146, 0.09, 0.472, 0.307)):
        return None
    # An order is the product of the highest power of each prime that holds. The multiples of a step
    # are tried too, as a small step moves nothing far.
    order = 1
    for prime in (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59):
        steps = prime
        while order * prime <= MAX_GROUP // 2 and all(
            holds_at(k / steps) for k in {1, steps // 2, steps // 3 + 1, steps // 4 + 1}
        ):
            order, steps = order * prime, steps * prime
    return order
