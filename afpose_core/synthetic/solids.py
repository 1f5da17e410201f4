"""Closed meshes from profiles, outlines and paths. Triangles wind anticlockwise from outside."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import Delaunay

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle

SECTIONS = 48
SMOOTH_COSINE = 0.9


@dataclass(frozen=True, eq=False)
class Prism:
    """An anticlockwise `loop` (n, 2), and the heights between which material fills it.

    A through hole has both heights equal.
    """

    loop: Array
    bottom: float
    top: float


def joined(*meshes: Mesh) -> Mesh:
    """Return the shapes as one mesh, without colour."""
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]
    return Mesh(np.vstack([mesh.vertices for mesh in meshes]), np.vstack(faces))


def transformed(mesh: Mesh, pose: Pose, *, scale: float = 1.0) -> Mesh:
    return replace(mesh, vertices=pose.apply(mesh.vertices * scale))


def placed(mesh: Mesh, translation: ArrayLike, axis_angle: ArrayLike = (0, 0, 0)) -> Mesh:
    rotation = rotation_from_axis_angle(np.array(axis_angle))
    return transformed(mesh, Pose(rotation, np.array(translation, float)))


def circle(radius: float, centre: ArrayLike = (0, 0), *, sections: int = 24) -> Array:
    angles = np.arange(sections) * 2 * np.pi / sections
    return np.asarray(radius * np.column_stack([np.cos(angles), np.sin(angles)]) + centre)


def rectangle(width: float, height: float, centre: ArrayLike = (0, 0), radius: float = 0) -> Array:
    """Return a loop whose corners are rounded by `radius`."""
    signs = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
    corners = signs * (width / 2 - radius, height / 2 - radius) + centre
    if radius == 0:
        return np.asarray(corners)
    arcs = (np.arange(4)[:, None] * 4 + np.arange(5)) % 16
    return np.asarray((corners[:, None] + circle(radius, sections=16)[arcs]).reshape(-1, 2))


def grid_faces(rows: int, columns: int, *, wrap: bool = False) -> Array:
    """Return the triangles of a grid of vertices. `wrap` joins its last column to its first."""
    row, column = np.mgrid[: rows - 1, : columns - (not wrap)].reshape(2, -1)
    a, b = row * columns + column, row * columns + (column + 1) % columns
    return np.vstack(
        [np.column_stack([a, b, b + columns]), np.column_stack([a, b + columns, a + columns])]
    )


def lofted(rings: Array) -> Mesh:
    """Join each of some loops (rings, n, 3) to the next."""
    # A sharp edge gets two rings, so that shading is not smoothed across it.
    steps = np.diff(rings[:, 0], axis=0)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-30
    is_sharp = (steps[1:] * steps[:-1]).sum(axis=1) < SMOOTH_COSINE
    rings = np.repeat(rings, np.r_[1, 1 + is_sharp, 1], axis=0)
    mesh = Mesh(rings.reshape(-1, 3), grid_faces(rings.shape[0], rings.shape[1], wrap=True))
    areas = np.linalg.norm(mesh.face_normals, axis=1)
    return Mesh(mesh.vertices, mesh.faces[areas > 1e-9 * areas.max()])


def revolved(profile: Sequence[Sequence[float]]) -> Mesh:
    """Turn points (radius, z) about z. They go up the outside, and close or end on the axis.

    A point with a third number makes a polygon of that many sides around its circle.
    """
    angles, rings = np.arange(SECTIONS) * 2 * np.pi / SECTIONS, []
    for radius, z, *sides in profile:
        half = np.pi / sides[0] if sides else 0
        radii = radius / np.cos(angles % (2 * half) - half) if half else np.full(SECTIONS, radius)
        rings.append(
            np.column_stack([circle(1, sections=SECTIONS) * radii[:, None], 0 * radii + z])
        )
    return lofted(np.array(rings))


def cylinder(radius: float, bottom: float, top: float, *, bore: float = 0.0) -> Mesh:
    return revolved([(bore, bottom), (radius, bottom), (radius, top), (bore, top), (bore, bottom)])


def swept(path: Array, radii: ArrayLike, *, bore: float = 0.0) -> Mesh:
    """Return a rod or pipe along a path (n, 2) in the plane z = 0. Its radius may vary."""
    along = np.gradient(path, axis=0)
    across = along[:, ::-1] * (-1, 1) / np.linalg.norm(along, axis=1, keepdims=True)
    order = np.r_[: len(path), len(path) - 1 : -1 : -1, 0]
    outer = np.broadcast_to(radii, len(path))
    sizes = np.r_[outer, np.full(len(path), bore), outer[0]][:, None, None]
    cosines, sines = circle(1, sections=24).T
    flat = path[order, None] + sizes * across[order, None] * cosines[:, None]
    return lofted(np.dstack([flat, sizes[..., 0] * sines]))


def slab(outline: Prism, features: Sequence[Prism] = ()) -> Mesh:
    """Return a plate with holes, pockets and ribs, which lie inside it and do not touch."""
    # With short enough edges, the Delaunay triangles follow every loop.
    step = float(np.ptp(outline.loop, axis=0).max()) / 40
    prisms = [replace(one, loop=_subdivided(one.loop, step)) for one in (outline, *features)]
    points = np.vstack([prism.loop for prism in prisms])
    triangles = points[Delaunay(points).simplices]
    sides = triangles[:, 1:] - triangles[:, :1]
    areas = sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0]
    triangles = triangles[areas > 1e-6 * step**2]
    owners = np.full(len(triangles), -1)
    for index, prism in enumerate(prisms):
        owners[encloses(prism.loop, triangles.mean(axis=1))] = index
    pieces = []
    for index, prism in enumerate(prisms):
        if prism.top > prism.bottom:
            own = triangles[owners == index]
            pieces += [_level(own, prism.top), _level(own[:, ::-1], prism.bottom)]
        if index == 0:
            spans = [(outline.bottom, outline.top)]
        elif prism.top == prism.bottom:
            spans = [(outline.top, outline.bottom)]
        else:
            spans = [(outline.top, prism.top), (prism.bottom, outline.bottom)]
        pieces += [_wall(prism.loop, *span) for span in spans if span[0] != span[1]]
    return joined(*pieces)


def box(size: ArrayLike) -> Mesh:
    """Return a box about the origin. Each face has four vertices of its own, in a row."""
    square = np.array([(-1, -1, 1), (1, -1, 1), (-1, 1, 1), (1, 1, 1)]) / 2
    sides = [np.roll(square * (sign, 1, sign), axis, 1) for axis in range(3) for sign in (1, -1)]
    return joined(*(Mesh(side * size, grid_faces(2, 2)) for side in sides))


def encloses(loop: Array, points: Array) -> Mask:
    """Tell which points (n, 2) lie inside a loop, by the edges that a ray from each crosses."""
    (x, y), (ax, ay), (bx, by) = points.T[..., None], loop.T, np.roll(loop, 1, axis=0).T
    is_left = ((bx - ax) * (y - ay) - (x - ax) * (by - ay) > 0) == (by > ay)
    return np.asarray((((ay > y) != (by > y)) & is_left).sum(axis=1) % 2 == 1)


def _subdivided(loop: Array, step: float) -> Array:
    edges = zip(loop, np.roll(loop, -1, axis=0), strict=True)
    return np.vstack(
        [np.linspace(a, b, int(np.linalg.norm(b - a) / step) + 1, False) for a, b in edges]
    )


def _level(triangles: Array, z: float) -> Mesh:
    corners = np.insert(triangles.reshape(-1, 2), 2, z, axis=1)
    return Mesh(corners, np.arange(len(corners)).reshape(-1, 3))


def _wall(loop: Array, start: float, end: float) -> Mesh:
    return lofted(np.array([np.insert(loop, 2, z, axis=1) for z in (start, end)]))
