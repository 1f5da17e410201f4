"""The space that a mesh fills, so that two parts are not put into the same place."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.viewpoints import sphere_directions
from afpose_core.solving.rendering import Rendering

CELLS, VIEWS, PIXELS, DISTANCE, POINTS = 20, 14, 80, 6.0, 200
# In diameters: a cell is solid if it lies this far behind the surface, seen from every side.
MARGIN = 0.02


@dataclass(frozen=True, eq=False)
class Solid:
    """Which cells of a grid over `bounds` are `solid`, and the centres (n, 3) of some of those.

    The grid has a further layer of empty cells all around.
    It is carved from views, so the mesh need not be closed. Thin walls have no solid cells.
    """

    bounds: Array
    solid: Mask
    points: Array

    @classmethod
    def from_mesh(cls, mesh: Mesh, diameter: float) -> Solid:
        """Take a mesh whose origin is its centre."""
        bounds = mesh.bounds + np.array([[-1e-9], [1e-9]])
        cells = np.indices((CELLS,) * 3).reshape(3, -1).T
        centres = bounds[0] + (cells + 0.5) / CELLS * (bounds[1] - bounds[0])
        left = np.arange(len(cells))
        for direction in (*np.eye(3), *-np.eye(3), *sphere_directions(VIEWS - 6)):
            pose = Pose(rotation_towards(direction + 1e-3).T, np.array([0, 0, DISTANCE * diameter]))
            view = Rendering.from_pose(mesh, pose, diameter=diameter, pixels=PIXELS)
            placed = pose.apply(centres[left])
            left = left[np.linalg.norm(placed, axis=1) - view.ranges(placed) > MARGIN * diameter]
        solid = np.zeros(len(cells), bool)
        solid[left] = True
        chosen = np.random.default_rng(0).permutation(left)[:POINTS]
        return cls(bounds, np.pad(solid.reshape((CELLS,) * 3), 1), centres[chosen])

    def share_inside(self, other: Solid, other_from_own: Pose) -> float:
        """Return the share of this volume that lies within another."""
        low, high = other.bounds
        cells = (other_from_own.apply(self.points) - low) * (CELLS / (high - low)) + 1
        inside = other.solid[*np.minimum(np.maximum(cells, 0), CELLS + 1).astype(int).T]
        return int(np.count_nonzero(inside)) / max(len(self.points), 20)
