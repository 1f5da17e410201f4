"""What a mesh would look like at a pose, for the evidence that compares it with a frame."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.view import View
from afpose_core.render.rasteriser import Raster, rasterise

SPAN_DIAMETERS = 1.25
# An outline's direction is taken over this share of the rendering's side, either way.
TANGENT_REACH = 0.015


@dataclass(frozen=True, eq=False)
class Rendering:
    """A mesh whose origin is its centre, in a view that is aimed at it."""

    mesh: Mesh
    pose: Pose
    view: View
    raster: Raster

    @classmethod
    def from_pose(cls, mesh: Mesh, pose: Pose, *, diameter: float, pixels: int) -> Rendering:
        view = View.from_target(pose.translation, span=SPAN_DIAMETERS * diameter, pixels=pixels)
        return cls(mesh, pose, view, rasterise(mesh, view.pose_in_view(pose), view.camera))

    def surface(self, count: int) -> tuple[Array, Array]:
        """Return at most `count` evenly spread points, and unit normals that face the camera."""
        covered = np.flatnonzero(self.raster.mask)
        chosen = np.linspace(0, len(covered) - 1, min(count, len(covered))).astype(int)
        rows, columns = np.divmod(covered[chosen], len(self.raster.mask))
        points = self._points(np.column_stack([columns, rows]), self.raster.depth[rows, columns])
        normals = self.mesh.face_normals[self.raster.faces[chosen]] @ self.pose.rotation.T
        away = np.sign(np.einsum("pk,pk->p", normals, points))
        return points, normals * (-away / (np.linalg.norm(normals, axis=1) + 1e-30))[:, None]

    def outline(self, count: int) -> tuple[Array, Array]:
        """Return about `count` points of the outline, holes too, and unit outward directions."""
        mask = self.raster.mask.view(np.uint8)
        reach = max(2, round(TANGENT_REACH * len(mask)))
        loops = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        loops = [loop[:, 0] for loop in loops if len(loop) > 8 * reach]
        if not loops:
            return np.empty((0, 3)), np.empty((0, 3))
        step = max(1, round(sum(map(len, loops)) / count))
        places = [(loop, np.arange(0, len(loop), step)) for loop in loops]
        pixels: Array = np.concatenate([loop[at] for loop, at in places])
        along = np.concatenate(
            [loop[(at + reach) % len(loop)] - loop[at - reach] for loop, at in places]
        )
        outward = along[:, ::-1] * (-1, 1) / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-9)
        # These are the centres of the last pixels inside, which on average fall half a step short.
        edge = pixels + 0.5 * outward * np.abs(outward).max(axis=1, keepdims=True)
        points = self._points(edge, self.raster.depth[pixels[:, 1], pixels[:, 0]])
        return points, outward @ self.view.camera_from_view[:, :2].T

    def covers(self, points: Array) -> Array:
        """Tell which points (n, 3) of the camera's frame are in line with the mesh."""
        return np.asarray(np.isfinite(self.ranges(points)))

    def ranges(self, points: Array) -> Array:
        """Return how far from the camera the mesh is, in line with each point (n, 3), or NaN."""
        camera, (x, y, z) = self.view.camera, self.view.camera_from_view.T @ points.T
        tangents = np.array([x, y]) / np.fmax(z, 1e-9)
        pixels = np.fmin(np.fmax(tangents * camera.fx + (camera.cx + 0.5), 0), 2 * camera.cx)
        depths = self._depths[*pixels[::-1].astype(int)]
        return np.asarray(depths * np.sqrt(1 + tangents[0] ** 2 + tangents[1] ** 2))

    @cached_property
    def _depths(self) -> Array:
        return np.where(self.raster.mask, self.raster.depth, np.nan)

    def _points(self, pixels: Array, depths: Array) -> Array:
        camera = self.view.camera
        rays = np.column_stack([(pixels - camera.cx) / camera.fx, np.ones(len(pixels))])
        return np.asarray(rays * depths[:, None] @ self.view.camera_from_view.T)
