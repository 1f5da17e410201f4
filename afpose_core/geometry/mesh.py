"""A triangle mesh."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull

from afpose_core.arrays import Array
from afpose_core.geometry.extent import diameter

PLAIN_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Texture:
    """An RGB image, and each vertex's place (n, 2) in it, from the bottom left as in OBJ."""

    image: Array
    coordinates: Array

    def sample(self, coordinates: Array) -> Array:
        height, width = self.image.shape[:2]
        repeated = np.where((coordinates < 0) | (coordinates > 1), coordinates % 1, coordinates)
        columns = np.minimum(repeated[:, 0] * width, width - 1).astype(int)
        rows = np.minimum((1 - repeated[:, 1]) * height, height - 1).astype(int)
        return np.asarray(self.image[rows, columns])


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices (n, 3) in metres and triangles (m, 3).

    A mesh that has colour has RGB `uint8` `colours` (n, 3), and may have a finer `texture` too.
    In a scan, `guessed` (n,) is true for the vertices that no camera saw, such as the underside's.
    They only close the surface, and are no evidence for or against a pose.
    """

    vertices: Array
    faces: Array
    colours: Array | None = None
    texture: Texture | None = None
    guessed: Array | None = None

    @cached_property
    def bounds(self) -> Array:
        """The lowest and highest corner, (2, 3)."""
        return np.stack([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @property
    def centre(self) -> Array:
        """The middle of the bounds."""
        return np.asarray(self.bounds.mean(axis=0))

    @cached_property
    def surface_centre(self) -> Array:
        """The centre of mass of the surface, which every symmetry leaves in place."""
        middles, areas = (
            self.vertices[self.faces].mean(axis=1),
            np.linalg.norm(self.face_normals, axis=1),
        )
        return np.asarray(np.average(middles, axis=0, weights=areas))

    @cached_property
    def hull(self) -> Array:
        """The convex hull's vertices, which are enough to bound any projection."""
        # Joggling lets Qhull handle flat parts.
        return np.asarray(self.vertices[ConvexHull(self.vertices, qhull_options="QJ").vertices])

    @cached_property
    def diameter(self) -> float:
        """The largest distance between two vertices."""
        return diameter(self.vertices)

    @property
    def is_patterned(self) -> bool:
        """Tell whether its colours differ from place to place, and so may show its pose."""
        if self.texture is not None:
            return True
        return self.colours is not None and bool(np.ptp(self.colours, axis=0).max() > PLAIN_LEVELS)

    @cached_property
    def mean_colour(self) -> Array | None:
        return None if self.colours is None else np.asarray(self.colours.mean(axis=0))

    @cached_property
    def guessed_faces(self) -> Array:
        """Which triangles (m,) have mostly `guessed` corners. None do, unless this is a scan."""
        if self.guessed is None:
            return np.zeros(len(self.faces), bool)
        return np.asarray(self.guessed[self.faces].sum(axis=1) >= 2)

    @cached_property
    def face_normals(self) -> Array:
        """Each triangle's normal (m, 3), as long as twice its area."""
        corners = self.vertices[self.faces]
        return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])

    @cached_property
    def corner_normals(self) -> Array:
        """Unit normals (m, 3, 3) at each triangle's corners: smooth, except at sharp edges."""
        sums = np.zeros_like(self.vertices)
        np.add.at(sums, self.faces, self.face_normals[:, None])
        smooth, flat = _unit(sums)[self.faces], _unit(self.face_normals)[:, None]
        is_smooth = (smooth * flat).sum(axis=2, keepdims=True) > np.cos(np.radians(25))
        return np.where(is_smooth, smooth, flat).astype(np.float32)

    def sample_points(self, count: int) -> Array:
        """Return points spread evenly over the surface, always the same ones."""
        rng, areas = np.random.default_rng(0), np.linalg.norm(self.face_normals, axis=1)
        corners = self.vertices[self.faces[rng.choice(len(areas), count, p=areas / areas.sum())]]
        return np.asarray(np.einsum("pc,pck->pk", rng.dirichlet((1, 1, 1), count), corners))


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30))


def box_corners(bounds: Array) -> Array:
    """Return a box's corners (8, 3). Those that share an edge differ in one bit of their index."""
    return np.array(list(product(*np.transpose(bounds))))
