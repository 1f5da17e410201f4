"""A mesh's symmetries: found from its shape and its print.

The search aligns the surface with itself from several hundred starting rotations. The motions that
fit within the mesh's own accuracy give the axes of an exact group, which is then checked in turn.
The motions that fit most of the surface, but not all, are its near-symmetries.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.mesh_accuracy import MeshAccuracy
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import (
    angle_between,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
)
from afpose_core.geometry.self_alignment import PROBES, SampledSurface
from afpose_core.geometry.symmetry import Symmetries
from afpose_core.geometry.symmetry_groups import (
    MAX_GROUP,
    SAME_ANGLE,
    SymmetryAxis,
    generated_group,
    rotation_angles,
)
from afpose_core.geometry.viewpoints import sphere_directions

# Lengths are in diameters, and count beyond the error of the mesh's facets. A symmetry of a CAD
# mesh may leave this share of the surface farther than this tolerance from the surface.
CAD_TOLERANCE, CAD_OUTLIERS = 0.002, 0.0004
# A scan is slightly warped everywhere, so its tolerance adapts. The warp is the 75th percentile of
# the distances between the moved surface and the original.
MAX_WARP = 0.014
# Distances far beyond the warp show a real feature. Each row limits one quantile of them:
# (quantile, limit as a multiple of the warp, smallest limit, largest limit).
SCAN_LIMITS = ((0.985, 14, 0.012, 0.06), (0.999, 24, 0.02, 0.1))
# A scanner's large faults are in hollows, which it sees badly. What stands this far out of the
# convex hull, such as a cap or a lip, is a feature.
MAX_PROTRUSION = 0.035
# A scan has n corners if a rotation by 180°/n leaves a residual of MIN_CORNER or more, and
# CORNER_CONTRAST times that of a rotation by 360°/n.
MIN_CORNER, CORNER_CONTRAST, MAX_CORNERS = 0.005, 2.0, 24
# The share of the surface whose colour a symmetry may change.
CAD_RECOLOURED, SCAN_RECOLOURED = 0.003, 0.02
# Colours differ if their shares of red, green or blue do, or if one is this many times as bright.
# Shading that is baked into a scan changes neither by so much.
HUE_STEP, BRIGHTNESS_RATIO, BLACK_LEVEL = 0.15, 1.5, 40
# A near-symmetry need only fit as closely as a depth camera can tell, in diameters.
NEAR_TOLERANCE = 0.02
# Near-symmetries whose overlaps are this close are broken by the same feature.
SAME_OVERLAP = 0.03
SAME_AXIS, DISTINCT_ANGLE = np.radians(6), np.radians(25)
# The angle between two of the highest-order axes of a tetrahedron, a cube and an icosahedron.
POLYHEDRAL_ANGLES = {3: np.arccos(1 / 3), 4: np.pi / 2, 5: np.arctan(2)}


def find_symmetries(mesh: Mesh, *, with_colours: bool = False) -> Symmetries:
    """Return the rotations that leave the shape as it is, and if asked its print too."""
    search = _search(mesh)
    holds = search.fits_with_colours if with_colours and mesh.is_patterned else search.fits
    return generated_group(*search.generators(holds, search.fits))


def near_symmetries(
    mesh: Mesh, symmetries: Symmetries | None = None, *, min_overlap: float = 0.75, limit: int = 12
) -> list[Pose]:
    """Return motions, in the object's frame, that lay `min_overlap` of the surface on itself.

    Each is 25° or more from the others and from the identity, allowing for `symmetries`, which are
    the shape's own by default. Those that fit best and differ most from the rest come first.
    """
    search = _search(mesh)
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
    search = _search(mesh)
    own = search.as_motion(motion)
    least = search.overlap(own) - SAME_OVERLAP

    def nearly_fits(other: Array) -> bool:
        return search.overlap(other) >= least

    holds = search.fits if search.fits(own) else nearly_fits
    axis, centre = _axes(own[None])[0], _fixed_point(own[None])
    angle = max(angle_between(motion.rotation, np.eye(3)), DISTINCT_ANGLE)
    steps = round(2 * np.pi / angle)
    wanted = [motion, *map(Pose, *symmetries.transforms(5))]
    for generators, point in (
        search.generators(holds, holds),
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


class _Search:
    """The `motions` that align a mesh with itself, best first, in its `SampledSurface`'s frame."""

    def __init__(self, mesh: Mesh) -> None:
        self._surface = surface = SampledSurface(mesh)
        accuracy = MeshAccuracy.from_mesh(mesh)
        self._is_scan, self._facets = accuracy.is_scan, 1.5 * accuracy.facet_error / mesh.diameter
        finest = MAX_WARP if self._is_scan else CAD_TOLERANCE + self._facets
        rough = surface.aligned(_starts(), probes=100, reaches=np.geomspace(0.15, 0.02, 8))
        overlaps = surface.overlaps(rough, probes=100, tolerance=NEAR_TOLERANCE)
        rough = _distinct(rough[np.argsort(-overlaps, kind="stable")], 80)
        fine = surface.aligned(rough, probes=500, reaches=np.geomspace(0.03, finest, 6))
        overlaps = surface.overlaps(fine, probes=600, tolerance=NEAR_TOLERANCE)
        order = np.argsort(-overlaps, kind="stable")
        self.motions, self.overlaps = fine[order], overlaps[order]

    def as_pose(self, motion: Array) -> Pose:
        frame = Pose(self._surface.axes, self._surface.origin)
        return frame @ Pose(motion[:3, :3], motion[:3, 3] * self._surface.scale) @ frame.inverse()

    def as_motion(self, pose: Pose) -> Array:
        frame = Pose(self._surface.axes, self._surface.origin)
        own = frame.inverse() @ pose @ frame
        return Pose(own.rotation, own.translation / self._surface.scale).as_matrix()

    def overlap(self, motion: Array) -> float:
        return float(self._surface.overlaps(motion[None], probes=2000, tolerance=NEAR_TOLERANCE)[0])

    def fits(self, motion: Array) -> bool:
        """Tell whether a motion leaves the shape as it is. A few probes refuse most motions."""
        tolerance = CAD_TOLERANCE + self._facets
        rough = SCAN_LIMITS[0][3] + self._facets if self._is_scan else tolerance
        if (self._surface.distances(motion, 150, rough) > rough).mean() > 0.05:
            return False
        if not self._is_scan:
            outliers = self._surface.distances(motion, PROBES, tolerance) > tolerance
            return bool(outliers.mean() <= CAD_OUTLIERS)
        warp = np.quantile(self._surface.distances(motion, 400, 0.0), 0.75)
        if warp > MAX_WARP + self._facets:
            return False
        quantiles, warps, least, most = np.transpose(SCAN_LIMITS)
        limits = np.clip(warps * warp, least, most) + self._facets
        distances = self._surface.distances(motion, PROBES, limits[0])
        if (np.quantile(distances, quantiles) > limits).any():
            return False
        height = MAX_PROTRUSION + self._facets
        protruding = self._surface.protrusions(motion, distances > height) > height
        return bool(protruding.sum() <= (1 - quantiles[-1]) * len(distances))

    def fits_with_colours(self, motion: Array) -> bool:
        """Tell whether a motion leaves both the colours and the shape as they are."""
        allowed = SCAN_RECOLOURED if self._is_scan else CAD_RECOLOURED
        return (
            self._recoloured(motion, 400) <= allowed + 0.02
            and self._recoloured(motion, PROBES // 2) <= allowed
            and self.fits(motion)
        )

    def _recoloured(self, motion: Array, probes: int) -> float:
        colours = np.array(self._surface.colour_pairs(motion, probes)) + BLACK_LEVEL
        levels = colours.sum(axis=2)
        hues = np.abs(np.subtract(*(colours / levels[..., None]))).max(axis=1)
        differs = (hues > HUE_STEP) | (levels.max(axis=0) > BRIGHTNESS_RATIO * levels.min(axis=0))
        return float(differs.mean())

    def generators(
        self, holds: Callable[[Array], bool], gives_axis: Callable[[Array], bool]
    ) -> tuple[list[SymmetryAxis], Array]:
        """Return the generators and centre of the largest group for whose motions `holds` is true.

        Its axes are those of the motions found for which `gives_axis` is true.
        """
        # Every cyclic group has a rotation of 120° or more, and smaller ones fix their axes poorly.
        wide = self.motions[rotation_angles(self.motions[:, :3, :3], np.eye(3)) > np.radians(100)]
        # Where only a small hole fixes a half turn's axis, the principal axes are more exact.
        principal = np.array([_rotation_about(axis, np.zeros(3), 0.5) for axis in np.eye(3)])
        wide = np.concatenate([wide, principal] if self._is_scan else [principal, wide])
        # No symmetry slides along its axis, but aligning a thin-walled tube with itself may.
        axes = _axes(wide)
        wide[:, :3, 3] -= axes * np.einsum("nk,nk->n", axes, wide[:, :3, 3])[:, None]
        found: list[tuple[Array, int | None, Array]] = []
        for parallel in _by_axis(wide):
            # A cylinder's half turns about the axes across it are all equivalent.
            if len(found) > 3 and any(order is None or order > 5 for _, order, _ in found):
                break
            if len(motions := np.array([*filter(gives_axis, parallel[:6])])):
                axis, centre = _common_axis(motions), _fixed_point(motions)
                order = _order(axis, centre, holds)
                if self._is_scan:
                    order = self._count_corners(axis, centre, order) or order
                if order != 1:
                    found.append((axis, order, motions))
        if not found:
            return [], self._surface.origin
        (axis, order, motions), *others = sorted(found, key=lambda one: -(one[1] or MAX_GROUP))
        for other, other_order, more in others:
            is_polyhedral = order == other_order and order in POLYHEDRAL_ANGLES
            angle = POLYHEDRAL_ANGLES[order or 0] if is_polyhedral else np.pi / 2
            if abs(np.arccos(np.abs(axis @ other).clip(0, 1)) - angle) > SAME_AXIS:
                continue
            across = (other - axis * (axis @ other)) * np.copysign(1, axis @ other)
            second = axis * np.cos(angle) + across / np.linalg.norm(across) * np.sin(angle)
            generators = [(axis, order), (second, order if is_polyhedral else 2)]
            centre = _fixed_point(np.concatenate([motions, more]))
            members = generated_group(generators, centre).discrete
            if all(holds(pose.as_matrix()) for pose in members[:: len(members) // 8 + 1]):
                return self.in_mesh_frame(generators, centre)
        return self.in_mesh_frame([(axis, order)], _fixed_point(motions))

    def _count_corners(self, axis: Array, centre: Array, order: int | None) -> int | None:
        """Return the number of corners or teeth about an axis, where `order` passes over them.

        A bolt's corners are no higher than a scan's faults may be. But whole steps from one to the
        next fit far better than half steps do, and faults are not so regular.
        """

        def misfit(share: float) -> float:
            distances = self._surface.distances(_rotation_about(axis, centre, share), 1500, 0.0)
            return float(np.quantile(distances, 0.985))

        for count in range(3, MAX_CORNERS + 1):
            if order is None or (order > count and order % count == 0):
                whole = max(misfit(1 / count), misfit(count // 2 / count))
                least = max(CORNER_CONTRAST * whole, MIN_CORNER + self._facets)
                if misfit(0.5 / count) > least and misfit((count // 2 - 0.5) / count) > least:
                    return count
        return None

    def in_mesh_frame(
        self, generators: Sequence[SymmetryAxis], centre: Array
    ) -> tuple[list[SymmetryAxis], Array]:
        axes, origin, scale = self._surface.axes, self._surface.origin, self._surface.scale
        return [(axes @ axis, order) for axis, order in generators], origin + axes @ centre * scale


# A mesh is asked for its symmetries with and without colours, and for its near-symmetries.
_search = lru_cache(maxsize=1)(_Search)


def _starts() -> Array:
    """Return steps about each principal axis, half turns across it, and some about other axes."""
    angles, vectors = np.radians(np.arange(0, 360, 12)), []
    for axis in range(3):
        across = np.column_stack([0 * angles, np.cos(angles / 2), np.sin(angles / 2)])
        vectors += [np.outer(angles[1:], np.eye(3)[axis]), np.pi * np.roll(across, axis, axis=1)]
    # Principal axes say nothing about a cube, and a handle pulls them off a mug's own.
    vectors += [np.pi * sphere_directions(160)[:80], 2 * np.pi / 3 * sphere_directions(60)]
    starts = np.tile(np.eye(4), (sum(map(len, vectors)), 1, 1))
    starts[:, :3, :3] = rotation_from_axis_angle(np.vstack(vectors))
    return starts


def _distinct(motions: Array, count: int) -> Array:
    """Return the first motions that are not close to an earlier one."""
    close, kept = (
        rotation_angles(motions[:, :3, :3], motions[:, :3, :3]) < np.radians(10),
        list[int](),
    )
    for index in range(len(motions)):
        if len(kept) < count and not close[index, kept].any():
            kept.append(index)
    return motions[kept]


def _axes(motions: Array) -> Array:
    vectors = Rotation.from_matrix(motions[:, :3, :3]).as_rotvec()
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _by_axis(motions: Array) -> list[Array]:
    """Group motions whose axes are parallel. Those with the most members come first."""
    groups = []
    while len(motions):
        axes = _axes(motions)
        parallel = np.abs(axes @ axes[0]) > np.cos(SAME_ANGLE)
        groups.append(motions[parallel])
        motions = motions[~parallel]
    return sorted(groups, key=lambda group: -len(group))


def _common_axis(motions: Array) -> Array:
    axes = _axes(motions)
    return np.asarray(np.linalg.eigh(axes.T @ axes)[1][:, -1])


def _fixed_point(motions: Array) -> Array:
    """Return the point that motions move least. Along a common axis, it is nearest the origin."""
    system = (np.eye(3) - motions[:, :3, :3]).reshape(-1, 3)
    return np.asarray(np.linalg.lstsq(system, motions[:, :3, 3].ravel(), rcond=0.05)[0])


def _rotation_about(axis: Array, centre: Array, share: float) -> Array:
    """Return the rotation by a share of 360°, as a 4 × 4 matrix."""
    rotation = rotation_from_axis_angle(axis * 2 * np.pi * share)
    return Pose(rotation, centre - rotation @ centre).as_matrix()


def _order(axis: Array, centre: Array, holds: Callable[[Array], bool]) -> int | None:
    """Return the most equal steps about an axis that all hold, or None if any angle does."""

    def holds_at(share: float) -> bool:
        return holds(_rotation_about(axis, centre, share))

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
