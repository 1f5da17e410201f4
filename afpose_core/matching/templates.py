"""What a mesh looks like from every side, as a few points of its surface and its outline."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ModelError
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.viewpoints import sphere_directions
from afpose_core.matching.patches import PatchTemplates
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.simplify import simplified
from afpose_core.solving.rendering import SPAN_DIAMETERS, Rendering

TRIANGLES, PIXELS = 3000, 96
# In diameters: how far the rendering camera is from the mesh.
DISTANCE = 5.0
VIEW_SPACING = np.radians(11.5)
POINTS, ANCHORS = 64, 10
# A continuous symmetry is sampled in this many steps.
SYMMETRY_STEPS = 48


@dataclass(frozen=True, eq=False)
class Templates:
    """One template for each view of a mesh, in the object's frame about its centre.

    `surface` (views, POINTS, 6) has points and their normals. `outline`, of the same shape, has
    points and their outward directions. The first few points of either are spread over the whole
    view. `directions` (n, 3) lead from the centre to the camera, and `view_of` (n) names the view
    that shows each, after the symmetry `symmetry_of` (n). `symmetries` (m, 3, 4) act about the
    centre. The rest are in diameters. `thicknesses` (views, 2, POINTS) is how far the mesh reaches
    behind each point of the surface, and of the outline. `areas` (views) are the silhouettes'.
    """

    diameter: float
    surface: Array
    outline: Array
    thicknesses: Array
    areas: Array
    directions: Array
    view_of: Array
    symmetry_of: Array
    symmetries: Array
    patches: PatchTemplates

    @classmethod
    def from_body(cls, body: Body) -> Templates:
        """Views that the body's symmetries make alike are kept once."""
        if body.mesh is None:
            raise ModelError(f"matching templates needs the mesh of {body.name}")
        mesh = simplified(
            Mesh(body.mesh.vertices - body.centre, body.mesh.faces), triangles=TRIANGLES
        )
        equivalents, translations = body.symmetries.transforms(SYMMETRY_STEPS)
        symmetries = np.dstack(
            [equivalents, translations + equivalents @ body.centre - body.centre]
        )
        views = [_view(mesh, body.diameter, one) for one in _distinct_directions(equivalents)]
        shown = [view for view in views if view is not None]
        if not shown:
            raise ModelError(f"the mesh of {body.name} is too thin to be seen from any side")
        rotations, surface, outline, anchors, thicknesses, areas = map(
            np.array, zip(*shown, strict=True)
        )
        patches = PatchTemplates.from_views(
            rotations, surface, outline, anchors, body.diameter, DISTANCE * body.diameter
        )
        for points in (surface, outline):
            points[:] = (points.reshape(len(points), -1, 3) @ rotations).reshape(points.shape)
        directions = np.einsum("sij,vj->vsi", equivalents, -rotations[:, 2]).reshape(-1, 3)
        view_of, symmetry_of = np.divmod(np.arange(len(directions)), len(equivalents))
        return cls(
            body.diameter,
            surface,
            outline,
            thicknesses.astype(np.float32),
            areas,
            directions.astype(np.float32),
            view_of,
            symmetry_of,
            symmetries,
            patches,
        )

    def nearest_views(self, poses: Array) -> tuple[Array, Array]:
        """Return the view nearest to each pose (n, 3, 4), and the equivalent pose that it shows."""
        eyes = -np.einsum("nji,nj->ni", poses[..., :3], poses[..., 3]).astype(np.float32)
        nearest = (eyes @ self.directions.T).argmax(axis=1)
        equivalents = poses[..., :3] @ self.symmetries[self.symmetry_of[nearest]]
        equivalents[..., 3] += poses[..., 3]
        return self.view_of[nearest], equivalents


def _distinct_directions(symmetries: Array) -> list[Array]:
    """Return directions over the whole sphere, no two of which are close under a symmetry."""
    candidates, kept = sphere_directions(4000), []
    # A symmetric object has few views, so it can afford them closer together.
    limit = np.cos(VIEW_SPACING * max(0.6, len(symmetries) ** -0.2))
    while len(candidates):
        kept.append(candidates[0])
        candidates = candidates[(symmetries @ kept[-1] @ candidates.T).max(axis=0) < limit]
    return kept


def _view(
    mesh: Mesh, diameter: float, direction: Array
) -> tuple[Array, Array, Array, Array, Array, float] | None:
    """Return a view's rotation, its surface, outline and anchors, thicknesses and area.

    Points are about the mesh's centre, along the camera's axes.
    """
    pose = Pose(rotation_towards(-direction).T, np.array([0, 0, DISTANCE * diameter]))
    rendering = Rendering.from_pose(mesh, pose, diameter=diameter, pixels=PIXELS)
    mask = rendering.raster.mask
    outline = np.hstack(rendering.outline(3 * POINTS))
    if mask.sum() < POINTS or not len(outline):
        return None
    surface = np.hstack(rendering.surface(mask.size))
    surface[:, :3] -= pose.translation
    outline[:, :3] -= pose.translation
    # Depth is unreliable at the outline and on steep faces, so points there come last.
    inset = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)[mask].astype(float)
    quality = np.minimum(inset / min(inset.max(), 0.06 * PIXELS), 1)
    quality *= (0.05 - surface[:, 5] / 0.6).clip(0.05, 1)
    thinned = surface[:: (step := 1 + len(surface) // 700)]
    spread = thinned[_spread(thinned[:, :2].copy(), quality[::step] ** 0.5, POINTS)]
    outline = outline[_spread(outline[:, :2].copy(), np.ones(len(outline)), POINTS)]
    # An anchor's normal is averaged over as wide a window as a frame's normals are.
    normals: Array = np.zeros((*mask.shape, 3), np.float32)
    normals[mask] = surface[:, 3:]
    normals = cv2.blur(normals, (7, 7))[mask][::step]
    smoothness = np.linalg.norm(normals, axis=1)
    offsets = np.linalg.norm(thinned[:, :2] - thinned[:, :2].mean(axis=0), axis=1) / diameter
    chosen = _spread(thinned[:, :2].copy(), quality[::step] * smoothness / (0.3 + offsets), ANCHORS)
    anchors = np.hstack([thinned[chosen, :3], normals[chosen] / smoothness[chosen, None]])
    area = len(surface) * (SPAN_DIAMETERS / PIXELS) ** 2
    thicknesses = (
        _thicknesses(rendering, np.array([spread, outline])[..., :3] + pose.translation) / diameter
    )
    return pose.rotation, spread, outline, anchors, thicknesses, area


def _thicknesses(rendering: Rendering, points: Array) -> Array:
    """Return how far the mesh reaches behind, or just beside, points (..., 3) that it shows."""
    camera, mirror = rendering.view.camera, 2 / rendering.pose.translation[2]
    # Mirroring inverse depth keeps rays and planes, and brings the far side to the front.
    placed = rendering.pose.apply(rendering.mesh.vertices)
    mirrored = Mesh(placed / (mirror * placed[:, 2:] - 1), rendering.mesh.faces)
    depth = rasterise(mirrored, Pose.identity(), camera).depth
    depth = cv2.erode(np.where(depth > 0, depth, np.float32(np.inf)), np.ones((5, 5), np.uint8))
    pixels = (camera.project(points) + 0.5).astype(int).clip(0, PIXELS - 1)
    far = 1 / (mirror - 1 / depth[pixels[..., 1], pixels[..., 0]])
    return np.asarray((far - points[..., 2]).clip(0))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _spread(points: Array, weights: Array, count: int) -> Array:
    """Pick points (n, 2) in turn, each the farthest from those before, times its weight."""
    chosen, squares = np.zeros(count, np.int64), np.full(len(points), 1e30)
    x = y = 1e6
    for rank in range(count):
        best = -1.0
        for index in range(len(points)):
            square = min(squares[index], (points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2)
            squares[index] = square
            if square * weights[index] ** 2 > best:
                best, chosen[rank] = square * weights[index] ** 2, index
        x, y = points[chosen[rank], 0], points[chosen[rank], 1]
    return chosen
