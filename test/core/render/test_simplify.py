"""Meshes with fewer triangles."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import trimesh

from afpose_core.geometry import Mesh
from afpose_core.render.simplify import simplified


def test_meshes_that_are_simplified_at_once_each_keep_their_own_shape():
    ball = trimesh.creation.icosphere(3)
    meshes = [Mesh(ball.vertices * (1, 1, k / 40), np.array(ball.faces)) for k in range(4, 40)]
    alone, interval = [simplified(one, triangles=300) for one in meshes], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda one: simplified(one, triangles=300), meshes))
    finally:
        sys.setswitchinterval(interval)
    assert all(np.array_equal(a.vertices, b.vertices) for a, b in zip(alone, together, strict=True))
