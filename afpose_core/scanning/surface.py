"""From an object's voxels to a closed, coloured mesh that knows which of it was seen."""

import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree
from skimage.measure import marching_cubes
from skimage.morphology import disk

from afpose_core.arrays import Array
from afpose_core.errors import ScanError
from afpose_core.geometry import Mesh
from afpose_core.render.simplify import simplified
from afpose_core.scanning.fusion import Volume
from afpose_core.scanning.keyframes import PosedFrame
from afpose_core.scanning.segmentation import NEIGHBOURS, Segment

TRIANGLES = 30_000
# The measured surface this near its lowest point, as a share of the size, is joined to the table.
FOOT_HEIGHT = 0.1
BURR_SHARE = 0.3
MIN_FACING = 0.15
MIN_SIGHTINGS = 2


def closed_surface(volume: Volume, segment: Segment) -> Mesh:
    """Return the object's surface, closed where no frame saw it.

    Space that no frame saw counts as solid within the convex hull of the measured surface.
    """
    near = ndimage.binary_dilation(segment.own, NEIGHBOURS, iterations=2)
    hull = _hull_distance(volume, segment)
    field = np.where(np.isnan(volume.distance), -volume.truncation, volume.distance)
    is_own = np.isfinite(volume.distance) & (near | ndimage.maximum_filter(hull < 0, 5))
    field = np.where(is_own, field, np.maximum(field, hull))
    field[ndimage.binary_dilation(segment.others, NEIGHBOURS, iterations=2) & ~near] = volume.voxel
    _straighten_foot(field, segment.floor, volume.blurred_layers)
    limit = 2 * volume.voxel
    field = field.clip(-limit, limit)
    # Guesses are smoothed, and so are burrs, which far fewer frames saw than the surface beside.
    is_firm = volume.surface > BURR_SHARE * ndimage.maximum_filter(volume.surface, 5)
    measured = ndimage.gaussian_filter((near & volume.confirmed & is_firm).astype(np.float32), 0.7)
    sharp, smooth = ndimage.gaussian_filter(field, 0.5), ndimage.gaussian_filter(field, 1.5)
    field = smooth + (sharp - smooth) * np.minimum(2 * measured, 1)
    heights = volume.origin[2] + volume.voxel * np.arange(field.shape[2])
    field = np.maximum(field, -heights)
    labels, _ = ndimage.label(field < 0)
    counts = np.bincount(labels[segment.own], minlength=2)
    counts[0] = 0
    solid = ndimage.binary_fill_holes(np.isin(labels, np.flatnonzero(counts > 0.01 * counts.sum())))
    # A value of zero would put several vertices in one place.
    field = np.maximum(np.abs(field), 0.02 * volume.voxel) * np.where(solid, -1, 1)
    indices, faces, _, _ = marching_cubes(np.pad(field, 1, constant_values=limit), 0.0)
    return _lightened(Mesh(volume.points(indices.astype(float) - 1), faces.astype(np.int64)))


def _straighten_foot(field: Array, floor: int, blurred: int) -> None:
    """Take the walls straight down to the table, without the fillet that a sensor's blur adds.

    The layers below `floor` cannot be told from the table. A flat part that is wider than a fillet
    is kept.
    """
    top = min(floor + blurred, field.shape[2] - 1)
    walls = field[..., top]
    is_flat = ndimage.binary_opening((field[..., floor] < 0) & (walls >= 0), disk(2 * blurred))
    limits = np.where(ndimage.maximum_filter(is_flat, 3), -np.inf, walls)
    field[..., floor:top] = np.maximum(field[..., floor:top], limits[..., None])
    field[..., :floor] = field[..., floor, None]


def _hull_distance(volume: Volume, segment: Segment) -> Array:
    """Return each voxel's signed distance from the hull of the measured surface and its foot."""
    points = np.argwhere(segment.own).astype(float)
    foot = points[points[:, 2] < points[:, 2].min() + FOOT_HEIGHT * segment.size / volume.voxel]
    corners = np.vstack([points, foot * (1, 1, 0)])
    planes = ConvexHull(corners, qhull_options="QJ").equations
    # Each plane bounds a column of voxels from above or from below.
    x, y = np.indices(segment.own.shape[:2])
    top, bottom = np.full(x.shape, np.inf), np.full(x.shape, -np.inf)
    for a, b, c, d in planes:
        height = (0.01 - a * x - b * y - d) / (c or 1e-12)
        np.minimum(top, height, out=top) if c >= 0 else np.maximum(bottom, height, out=bottom)
    layers = np.arange(segment.own.shape[2])
    inside = (layers >= bottom[..., None]) & (layers <= top[..., None])
    smooth = ndimage.gaussian_filter(inside.astype(np.float32), 1.2)
    return np.asarray((0.5 - smooth) * 3 * volume.voxel)


def _lightened(mesh: Mesh) -> Mesh:
    """Simplify as far as the mesh stays closed. Collapsing edges can pinch a thin wall."""
    for triangles in (TRIANGLES, 1.5 * TRIANGLES, 2.5 * TRIANGLES):
        light = simplified(mesh, triangles=int(triangles))
        if trimesh.Trimesh(light.vertices, light.faces).is_watertight:
            return light
    return mesh


def _vertex_normals(mesh: Mesh) -> Array:
    sums = np.zeros_like(mesh.vertices)
    np.add.at(sums, mesh.faces, mesh.face_normals[:, None])
    return np.asarray(sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30))


def painted(mesh: Mesh, frames: list[PosedFrame], *, tolerance: float) -> Mesh:
    """Colour the vertices that frames measured within `tolerance`, and mark the rest as guessed."""
    normals, count = _vertex_normals(mesh), len(mesh.vertices)
    sums, weights, sightings = np.zeros((count, 3)), np.zeros(count), np.zeros(count)
    for frame in frames:
        pixels, residuals = frame.compare(mesh.vertices)
        ways = frame.pose.translation - mesh.vertices
        facing = np.einsum("nk,nk->n", normals, ways) / np.linalg.norm(ways, axis=1)
        seen = (facing > MIN_FACING) & (np.abs(residuals) < 2 * tolerance)
        seen &= np.abs(residuals) * facing < tolerance
        # Colour and depth are seldom in perfect register, so near an outline the colour may be the
        # background's.
        margin = frame.map.edge_distance().ravel()
        weight = seen * facing**4 * (0.1 + np.minimum(margin[pixels] / 6, 1)) ** 3
        sums += weight[:, None] * frame.map.image.reshape(-1, 3)[pixels]
        weights, sightings = weights + weight, sightings + seen
    seen = _majority(mesh, sightings >= MIN_SIGHTINGS)
    # The foot of a wall would take the table's colour.
    foot = min(2 * tolerance, mesh.bounds[1, 2] / 3)
    known = np.flatnonzero(
        seen & (weights > 0) & ((mesh.vertices[:, 2] > foot) | (normals[:, 2] > 0.9))
    )
    if not len(known):
        raise ScanError("too few frames agree on the object's surface: film it again, from nearer")
    nearest = known[KDTree(mesh.vertices[known]).query(mesh.vertices, eps=0.5)[1]]
    colours = np.round(sums[nearest] / weights[nearest, None]).astype(np.uint8)
    return Mesh(mesh.vertices, mesh.faces, colours, guessed=~seen)


def _majority(mesh: Mesh, flags: Array) -> Array:
    """Give each vertex the flag that most corners of its triangles have."""
    votes = np.repeat((flags[mesh.faces] - 0.5).sum(axis=1), 3)
    return np.bincount(mesh.faces.ravel(), votes, len(flags)) > 0
