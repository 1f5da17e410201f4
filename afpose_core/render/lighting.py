"""Light as a room gives it: from several lamps, each of which casts a shadow."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.geometry.viewpoints import sphere_directions
from afpose_core.render.rasteriser import rasterise

KEY_LAMPS, FILL_LAMPS = 2, 8
# Shadows are cast along the nearest of these directions, from maps of this many pixels and
# diameters across.
DIRECTIONS = sphere_directions(120)
MAP_PIXELS, MAP_DIAMETERS = 80, 1.3
FAR_DIAMETERS = 200.0
FLOOR_STRIDE = 3


@dataclass(frozen=True, eq=False)
class Light:
    """Lamps' unit `directions` (n, 3) and `colours` (n, 3), and which way is `up`.

    All are in the camera's frame. `ambient` is the light that nothing blocks, and `contrast` the
    power to which the camera raises the sum.
    """

    directions: Array
    colours: Array
    ambient: float
    up: Array
    contrast: float

    @classmethod
    def random(cls, rng: np.random.Generator, up: Array, towards_camera: Array) -> Light:
        leaning = rng.uniform(0.3, 1.5) * up + rng.uniform(0, 1.2) * towards_camera
        pulls = np.repeat([1.2, 0.5], (KEY_LAMPS, FILL_LAMPS))[:, None]
        directions = rng.normal(size=(len(pulls), 3)) * 0.7 + pulls * leaning
        key = rng.uniform(0.05, 0.85)
        shares = np.append(
            key * rng.dirichlet([0.8] * KEY_LAMPS), [(1 - key) / FILL_LAMPS] * FILL_LAMPS
        )
        return cls(
            directions / np.linalg.norm(directions, axis=1, keepdims=True),
            shares[:, None] * np.exp(rng.normal(0, 0.08, (len(shares), 3))),
            0.02 + 0.25 * rng.random() ** 2,
            up,
            rng.uniform(0.4, 0.75),
        )


class ShadowCaster:
    """A mesh's heights along each of `DIRECTIONS`, which tell what any lamp can reach."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._axes = mesh, np.array([rotation_towards(-d).T for d in DIRECTIONS])
        far = np.array([0, 0, FAR_DIAMETERS * mesh.diameter])
        camera = View.from_target(far, span=MAP_DIAMETERS * mesh.diameter, pixels=MAP_PIXELS).camera
        poses = (Pose(axes, far - axes @ mesh.centre) for axes in self._axes)
        depths = np.array([rasterise(mesh, pose, camera).depth for pose in poses])
        self._nearest = np.where(depths > 0, (depths - far[2]) / mesh.diameter, 9).astype("f")

    def reach(self, light: Light, pose: Pose, points: Array) -> Array:
        """Return how much of each lamp reaches points (n, 3) of the camera's frame: (n, lamps)."""
        mesh, chosen = self._mesh, (light.directions @ pose.rotation @ DIRECTIONS.T).argmax(axis=1)
        offsets = (points - pose.apply(mesh.centre)) / mesh.diameter
        axes = self._axes[chosen] @ pose.rotation.T
        reach: Array = _reach(offsets.astype("f"), axes.astype("f"), self._nearest, chosen)
        return reach

    def floor_shadow(self, light: Light, pose: Pose, camera: Camera) -> Array:
        """Return the brightness of the floor that the mesh stands on, from 0 to 1, as an image."""
        width, height = camera.known_size
        coarse = camera.resized((-(-width // FLOOR_STRIDE), -(-height // FLOOR_STRIDE)))
        rays = np.dstack(
            [
                (coarse.pixel_grid() - (coarse.cx, coarse.cy)) / coarse.fx,
                np.ones(coarse.known_size[::-1]),
            ]
        )
        rays, floor = rays.reshape(-1, 3), (pose.apply(self._mesh.hull) @ light.up).min()
        points = rays * (floor / np.minimum(rays @ light.up, -1e-3))[:, None]
        falling = (light.directions @ light.up).clip(0) * light.colours.mean(axis=1)
        lit = self.reach(light, pose, points) @ falling + light.ambient
        shadow = (lit / (falling.sum() + light.ambient)) ** light.contrast
        shadow = cv2.blur(shadow.reshape(coarse.known_size[::-1]).astype("f"), (2, 2))
        return np.asarray(cv2.resize(shadow, (width, height)))


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _reach(points: Array, axes: Array, nearest: Array, chosen: Array) -> Array:
    reach = np.ones((len(points), len(chosen)), np.float32)
    scale, middle = MAP_PIXELS / MAP_DIAMETERS, MAP_PIXELS / 2
    for lamp in range(len(chosen)):
        (a, b, c), (d, e, f), (g, h, i) = axes[lamp, 0], axes[lamp, 1], axes[lamp, 2]
        for index in range(len(points)):
            x, y, z = points[index, 0], points[index, 1], points[index, 2]
            column = (a * x + b * y + c * z) * scale + middle
            row = (d * x + e * y + f * z) * scale + middle
            if 0 <= column < MAP_PIXELS and 0 <= row < MAP_PIXELS:
                behind = g * x + h * y + i * z - nearest[chosen[lamp], int(row), int(column)]
                # A soft step keeps a slanted surface out of its own shadow.
                reach[index, lamp] = min(1.0, max(0.0, (0.07 - behind) / 0.05))
    return reach
