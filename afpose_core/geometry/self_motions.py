"""The motions that lay a mesh on itself, and how well each one fits.

The surface is aligned with itself from several hundred starting rotations.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.mesh_accuracy import MeshAccuracy
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.geometry.self_alignment import PROBES, SampledSurface
from afpose_core.geometry.symmetry_groups import (
    SymmetryAxis,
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
# The share of the surface whose colour a symmetry may change.
CAD_RECOLOURED, SCAN_RECOLOURED = 0.003, 0.02
# Colours differ if their shares of red, green or blue do, or if one is this many times as bright.
# Shading that is baked into a scan changes neither by so much.
HUE_STEP, BRIGHTNESS_RATIO, BLACK_LEVEL = 0.15, 1.5, 40
# A near-symmetry need only fit as closely as a depth camera can tell, in diameters.
NEAR_TOLERANCE = 0.02


class SelfMotions:
    """The `motions` that align a mesh with itself, best first, in its `surface`'s frame.

    `facet_error` is the residual, in diameters, that the mesh's facets alone may leave.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.surface = surface = SampledSurface(mesh)
        accuracy = MeshAccuracy.from_mesh(mesh)
        self.is_scan, self.facet_error = (
            accuracy.is_scan,
            1.5 * accuracy.facet_error / mesh.diameter,
        )
        finest = MAX_WARP if self.is_scan else CAD_TOLERANCE + self.facet_error
        rough = surface.aligned(_starts(), probes=100, reaches=np.geomspace(0.15, 0.02, 8))
        overlaps = surface.overlaps(rough, probes=100, tolerance=NEAR_TOLERANCE)
        rough = _distinct(rough[np.argsort(-overlaps, kind="stable")], 80)
        fine = surface.aligned(rough, probes=500, reaches=np.geomspace(0.03, finest, 6))
        overlaps = surface.overlaps(fine, probes=600, tolerance=NEAR_TOLERANCE)
        order = np.argsort(-overlaps, kind="stable")
        self.motions, self.overlaps = fine[order], overlaps[order]

    def as_pose(self, motion: Array) -> Pose:
        frame = Pose(self.surface.axes, self.surface.origin)
        return frame @ Pose(motion[:3, :3], motion[:3, 3] * self.surface.scale) @ frame.inverse()

    def as_motion(self, pose: Pose) -> Array:
        frame = Pose(self.surface.axes, self.surface.origin)
        own = frame.inverse() @ pose @ frame
        return Pose(own.rotation, own.translation / self.surface.scale).as_matrix()

    def overlap(self, motion: Array) -> float:
        return float(self.surface.overlaps(motion[None], probes=2000, tolerance=NEAR_TOLERANCE)[0])

    def fits(self, motion: Array) -> bool:
        """Tell whether a motion leaves the shape as it is. A few probes refuse most motions."""
        tolerance = CAD_TOLERANCE + self.facet_error
        rough = SCAN_LIMITS[0][3] + self.facet_error if self.is_scan else tolerance
        if (self.surface.distances(motion, 150, rough) > rough).mean() > 0.05:
            return False
        if not self.is_scan:
            outliers = self.surface.distances(motion, PROBES, tolerance) > tolerance
            return bool(outliers.mean() <= CAD_OUTLIERS)
        warp = np.quantile(self.surface.distances(motion, 400, 0.0), 0.75)
        if warp > MAX_WARP + self.facet_error:
            return False
        quantiles, warps, least, most = np.transpose(SCAN_LIMITS)
        limits = np.clip(warps * warp, least, most) + self.facet_error
        distances = self.surface.distances(motion, PROBES, limits[0])
        if (np.quantile(distances, quantiles) > limits).any():
            return False
        height = MAX_PROTRUSION + self.facet_error
        protruding = self.surface.protrusions(motion, distances > height) > height
        return bool(protruding.sum() <= (1 - quantiles[-1]) * len(distances))

    def fits_with_colours(self, motion: Array) -> bool:
        """Tell whether a motion leaves both the colours and the shape as they are."""
        allowed = SCAN_RECOLOURED if self.is_scan else CAD_RECOLOURED
        return (
            self._recoloured(motion, 400) <= allowed + 0.02
            and self._recoloured(motion, PROBES // 2) <= allowed
            and self.fits(motion)
        )

    def _recoloured(self, motion: Array, probes: int) -> float:
        colours = np.array(self.surface.colour_pairs(motion, probes)) + BLACK_LEVEL
        levels = colours.sum(axis=2)
        hues = np.abs(np.subtract(*(colours / levels[..., None]))).max(axis=1)
        differs = (hues > HUE_STEP) | (levels.max(axis=0) > BRIGHTNESS_RATIO * levels.min(axis=0))
        return float(differs.mean())

    def in_mesh_frame(
        self, generators: Sequence[SymmetryAxis], centre: Array
    ) -> tuple[list[SymmetryAxis], Array]:
        axes, origin, scale = self.surface.axes, self.surface.origin, self.surface.scale
        return [(axes @ axis, order) for axis, order in generators], origin + axes @ centre * scale


# A mesh is asked for its symmetries with and without colours, and for its near-symmetries.
self_motions = lru_cache(maxsize=1)(SelfMotions)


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
