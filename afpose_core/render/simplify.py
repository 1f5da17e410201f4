"""Meshes with as many triangles as a job needs."""

from dataclasses import replace
from threading import Lock

import cv2
import fast_simplification
import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array, image_size
from afpose_core.geometry import Mesh

MAX_TRIANGLES, MAX_TEXTURE_SIDE = 12_000, 1024
# The library keeps its mesh in a global variable, so a thread could get another one's result.
_ONE_AT_A_TIME = Lock()


def simplified(mesh: Mesh, *, triangles: int = MAX_TRIANGLES) -> Mesh:
    """Return a mesh of about that many triangles at most. A texture becomes vertex colours."""
    if len(mesh.faces) <= triangles * (1 if mesh.texture is None else 4):
        return mesh
    # Edges collapse only where triangles share vertices, which STL files and texture seams do not.
    welded, inverse = _distinct(mesh.vertices)
    # The algorithm's thresholds are absolute, and suit a mesh of about unit size.
    scale = float(np.ptp(mesh.bounds, axis=0).max())
    with _ONE_AT_A_TIME:
        vertices, faces = fast_simplification.simplify(
            (welded - mesh.centre) / scale, inverse[mesh.faces], target_count=triangles
        )
    vertices = vertices * scale + mesh.centre
    if mesh.colours is None and mesh.guessed is None:
        return Mesh(vertices, faces.astype(np.int64))
    _, nearest = KDTree(mesh.vertices).query(vertices)
    colours, guessed = (
        None if one is None else one[nearest] for one in (mesh.colours, mesh.guessed)
    )
    return Mesh(vertices, faces.astype(np.int64), colours, guessed=guessed)


def _distinct(points: Array) -> tuple[Array, Array]:
    """Return what `np.unique` does for rows and their inverse, several times as quickly."""
    ordered = points[order := np.lexsort(points.T[::-1])]
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    inverse = np.empty(len(points), np.int64)
    inverse[order] = is_new.cumsum() - 1
    return ordered[is_new], inverse


def with_small_texture(mesh: Mesh) -> Mesh:
    """Return a mesh whose texture, if it has one, is at most `MAX_TEXTURE_SIDE` pixels across."""
    if mesh.texture is None or (side := max(mesh.texture.image.shape)) <= MAX_TEXTURE_SIDE:
        return mesh
    size = [max(1, one * MAX_TEXTURE_SIDE // side) for one in image_size(mesh.texture.image)]
    image = cv2.resize(mesh.texture.image, size, interpolation=cv2.INTER_AREA)
    return replace(mesh, texture=replace(mesh.texture, image=image))
