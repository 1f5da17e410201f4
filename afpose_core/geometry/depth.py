"""A depth image, from a camera that need not be the colour one."""

from dataclasses import dataclass, field
from functools import cached_property

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.camera import Camera
from afpose_core.geometry.pose import Pose


@dataclass(frozen=True, eq=False)
class DepthImage:
    """Distances in metres along the axis of `camera`. Zero, NaN and infinity are no reading.

    `colour_from_depth` places that camera in the colour camera's frame, which all points are in.
    `age` is how many seconds apart the two images were taken, and `unit` the metres that one unit
    of its source was taken for.
    """

    metres: Array
    camera: Camera
    colour_from_depth: Pose = field(default_factory=Pose.identity)
    age: float = 0.0
    unit: float = 1.0

    def measure(self, points: Array) -> Array:
        """Return the surface that was measured in line with each point (n, 3), or NaN."""
        origin, rotation = self.colour_from_depth.translation, self.colour_from_depth.rotation
        own = (points - origin) @ rotation
        measured: Array = _measured(
            self._float32, self.camera.project(own), own, np.column_stack([rotation, origin])
        )
        return measured

    @cached_property
    def _float32(self) -> Array:
        return np.require(self.metres, np.float32, ("C", "W"))

    def points(self, stride: int) -> Array:
        """Return the readings (n, 3) of every `stride`th row and column."""
        metres = self.metres[::stride, ::stride]
        rows, columns = np.nonzero((metres > 0) & (metres < np.inf))
        rays = self.camera.unproject(stride * np.column_stack([columns, rows]).astype(float))
        return self.colour_from_depth.apply(rays * (metres[rows, columns] / rays[:, 2])[:, None])

    def registered(self, camera: Camera) -> Array:
        """Return the depth as a pinhole colour camera would have measured it, with 0 for none."""
        if camera == self.camera and np.allclose(self.colour_from_depth.as_matrix(), np.eye(4)):
            return np.where((self.metres > 0) & (self.metres < np.inf), self.metres, np.float32(0))
        # Each reading is spread over enough rays to leave no gaps in the new image.
        steps = int(1.5 * camera.fx / self.camera.fx) + 1
        width, height = self.camera.known_size
        fine = self.camera.resized((width * steps, height * steps))
        metres = self.metres.repeat(steps, axis=0).repeat(steps, axis=1)
        rows, columns = np.nonzero((metres > 0) & (metres < np.inf))
        rays = fine.unproject(np.column_stack([columns, rows]).astype(float))
        points = self.colour_from_depth.apply(rays * (metres[rows, columns] / rays[:, 2])[:, None])
        pixels = camera.project(points)
        inside = camera.contains(pixels, margin=-0.01)
        columns, rows = (pixels[inside] + 0.5).astype(int).T
        nearest = np.full(camera.known_size[::-1], np.inf)
        np.minimum.at(nearest, (rows, columns), points[inside, 2])
        return np.where(nearest < np.inf, nearest, 0).astype(np.float32)


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _measured(metres: Array, pixels: Array, points: Array, motion: Array) -> Array:
    """Slide each point along its ray to the reading at its pixel, and apply a `motion` (3, 4)."""
    measured = np.full((len(pixels), 3), np.nan)
    for index in range(len(pixels)):
        column, row = pixels[index, 0] + 0.5, pixels[index, 1] + 0.5
        if 0 <= column < metres.shape[1] and 0 <= row < len(metres):
            reading = metres[int(row), int(column)]
            if 0 < reading < np.inf:
                x, y = points[index, 0] / points[index, 2], points[index, 1] / points[index, 2]
                for axis in range(3):
                    ray = motion[axis, 0] * x + motion[axis, 1] * y + motion[axis, 2]
                    measured[index, axis] = ray * reading + motion[axis, 3]
    return measured
