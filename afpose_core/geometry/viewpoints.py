"""Cameras around an object."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import rotation_about_z, rotation_from_axis_angle

# Each rotates the named axis of a mesh onto z.
UP_AXES = {
    "z": (0, 0, 0),
    "-z": (np.pi, 0, 0),
    "y": (np.pi / 2, 0, 0),
    "-y": (-np.pi / 2, 0, 0),
    "x": (0, -np.pi / 2, 0),
    "-x": (0, np.pi / 2, 0),
}


def orbit_rotation(azimuth: float, elevation: float, roll: float = 0.0, up: str = "z") -> Array:
    """Return `camera_from_object` for a camera that looks at the object from above its horizon."""
    tilt = rotation_from_axis_angle(np.array([np.pi / 2 + elevation, 0, 0]))
    upright = rotation_from_axis_angle(np.array(UP_AXES[up]))
    return np.asarray(rotation_about_z(roll) @ tilt @ rotation_about_z(azimuth) @ upright)


@dataclass(frozen=True)
class ViewRange:
    """Viewpoints spread evenly over a band of the sphere. The default is every orientation."""

    distance: tuple[float, float]
    elevation: tuple[float, float] = (-np.pi / 2, np.pi / 2)
    roll: float = np.pi
    up: str = "z"

    def draw(self, rng: np.random.Generator) -> tuple[Array, float]:
        elevation = np.arcsin(rng.uniform(*np.sin(self.elevation)))
        azimuth, roll = rng.uniform(0, 2 * np.pi), rng.uniform(-self.roll, self.roll)
        distance = float(np.exp(rng.uniform(*np.log(self.distance))))
        return orbit_rotation(azimuth, elevation, roll, self.up), distance


def sphere_directions(count: int) -> Array:
    """Return unit vectors (count, 3) that are spread evenly, along Fibonacci's spiral."""
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
