"""Meshes with as many triangles as a job needs."""

import fast_simplification
import numpy as np
from scipy.spatial import KDTree

from afpose_core.geometry import Mesh

MAX_TRIANGLES = 12_000


def simplified(mesh: Mesh, *, triangles: int = MAX_TRIANGLES) -> Mesh:
    """Return a mesh of about that many triangles at most. A texture becomes vertex colours."""
    if len(mesh.faces) <= triangles * (1 if mesh.texture is None else 4):
        return mesh
    # Edges collapse only where triangles share vertices, which STL files and texture seams do not.
    welded, inverse = np.unique(mesh.vertices, axis=0, return_inverse=True)
    # The algorithm's thresholds are absolute, and suit a mesh of about unit size.
    scale = float(np.ptp(mesh.bounds, axis=0).max())
    vertices, faces = fast_simplification.simplify(
        (welded - mesh.centre) / scale, inverse.reshape(-1)[mesh.faces], target_count=triangles
    )
    vertices = vertices * scale + mesh.centre
    if mesh.colours is None and mesh.guessed is None:
        return Mesh(vertices, faces.astype(np.int64))
    _, nearest = KDTree(mesh.vertices).query(vertices)
    colours, guessed = (
        None if one is None else one[nearest] for one in (mesh.colours, mesh.guessed)
    )
    return Mesh(vertices, faces.astype(np.int64), colours, guessed=guessed)


def baked(mesh: Mesh) -> Mesh:
    """Return a mesh whose vertices are close enough together to hold its texture as colours."""
    if mesh.texture is None:
        return mesh
    import trimesh

    flags = np.zeros(len(mesh.vertices)) if mesh.guessed is None else mesh.guessed
    places, faces = np.column_stack([mesh.vertices, mesh.texture.coordinates, flags]), mesh.faces
    while 4 * len(faces) <= 2 * MAX_TRIANGLES:
        places, faces = trimesh.remesh.subdivide(places, faces)
    guessed = None if mesh.guessed is None else places[:, 5] > 0.5
    return Mesh(places[:, :3], faces, mesh.texture.sample(places[:, 3:5]), guessed=guessed)
