"""How closely a mesh follows the surface that it stands for, judged from the mesh alone."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.mesh import Mesh

# Neighbouring triangles that meet at less than `FLAT` lie in one plane. Up to `CURVED` they are
# facets of a curved surface, so a prism of twelve sides or more is a cylinder.
FLAT, CURVED = 1e-3, np.radians(31)
# CAD programs cut flat and ruled faces into triangles, so a third or more of their edges are flat.
# A scanner's noise leaves hardly any.
MIN_FLAT_SHARE = 0.2
MIN_SCAN_EDGES, MAX_FACES = 500, 20_000


@dataclass(frozen=True)
class MeshAccuracy:
    """`facet_error` is how far the coarser facets stray from a smooth surface, in metres."""

    is_scan: bool
    facet_error: float

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> "MeshAccuracy":
        chosen = np.flatnonzero(mesh.face_normals.any(axis=1))
        if len(chosen) > MAX_FACES:
            # A slice through the middle keeps triangles together with their neighbours.
            offsets = np.abs((mesh.vertices - mesh.centre) @ (0.6, 0.64, 0.48))
            chosen = chosen[np.argpartition(offsets[mesh.faces[chosen, 0]], MAX_FACES)[:MAX_FACES]]
        pairs, lengths = _shared_edges(mesh.vertices[mesh.faces[chosen]])
        if len(pairs) == 0:
            return cls(False, 0.0)
        normals = mesh.face_normals[chosen]
        areas = np.linalg.norm(normals, axis=1)
        first, second = (normals / areas[:, None])[pairs.T]
        angles = np.arccos(np.einsum("nk,nk->n", first, second).clip(-1, 1))
        smaller = areas[pairs].min(axis=1)
        # A chord of width w at an angle a to the next is w a / 8 from its arc.
        errors = np.where(angles < CURVED, smaller / lengths * angles / 8, 0)
        order = np.argsort(errors)
        coarse = order[np.searchsorted(np.cumsum(smaller[order]), 0.98 * smaller.sum())]
        is_flat = angles < FLAT
        if is_flat.any() and len(pairs) >= MIN_SCAN_EDGES:
            # A scan is often closed by one exact plane, where the object stood on the table.
            flat = first[is_flat]
            tried = flat[:: len(flat) // 64 + 1]
            base = tried[(smaller[is_flat] @ (flat @ tried.T > np.cos(FLAT))).argmax()]
            is_flat &= first @ base <= np.cos(FLAT)
        flat_share = max(is_flat.mean(), np.average(is_flat, weights=smaller))
        return cls(bool(flat_share < MIN_FLAT_SHARE), float(errors[coarse]))


def _shared_edges(corners: Array) -> tuple[Array, Array]:
    """Return the pairs (n, 2) of triangles (m, 3, 3) that share an edge, and the edges' lengths."""
    # Edges are matched by their middles, since an STL file's triangles share no vertices.
    ends = np.roll(corners, 1, axis=1)
    keys = ((corners + ends) * (1.0, np.e, np.pi)).sum(axis=2).ravel()
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    edges = np.column_stack([order[same], order[same + 1]])
    return edges // 3, np.linalg.norm((corners - ends).reshape(-1, 3)[edges[:, 0]], axis=1)
