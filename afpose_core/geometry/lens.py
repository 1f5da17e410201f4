"""ROS's three distortion models, between rays and the normalised image plane."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError

# Other names for the same formulae. RealSense's modified and inverse Brown-Conrady run in the same
# direction, and differ only by applying the small tangential terms after the radial ones.
RADIAL_NAMES = (
    "plumb_bob", "rational_polynomial", "brown_conrady", "radtan", "radial_tangential", "opencv",
    "full_opencv", "inverse_brown_conrady", "modified_brown_conrady",
)  # fmt: skip
FISHEYE_NAMES = (
    "equidistant", "equi", "fisheye", "opencv_fisheye", "kannala_brandt", "kannala_brandt4",
)  # fmt: skip
# OpenCV's models each extend the last: k1 k2 p1 p2 k3, k4 k5 k6, a thin prism, a tilted sensor.
RADIAL_COUNTS = (5, 8, 12, 14)


@dataclass(frozen=True)
class Lens:
    """A distortion model with its coefficients in OpenCV's order. The default is a pinhole."""

    model: str = "plumb_bob"
    coefficients: tuple[float, ...] = (0.0,) * 5

    @classmethod
    def from_ros(cls, model: str, coefficients: list[float]) -> Lens:
        """Check and tidy what CameraInfo or a calibration file says."""
        if not np.isfinite(coefficients).all():
            raise CameraError(f"the distortion coefficients {coefficients} are not all finite")
        name = re.sub(r"[\s-]+", "_", model.strip().lower())
        is_fisheye = name in FISHEYE_NAMES
        # An equidistant lens is a fisheye even when its coefficients are zero.
        if not is_fisheye and not any(coefficients):
            return cls()
        if not is_fisheye and name not in RADIAL_NAMES:
            raise CameraError(
                f"the distortion model {model!r} is not plumb_bob, rational_polynomial or "
                "equidistant, nor another name for one of them"
            )
        counts = (4,) if is_fisheye else RADIAL_COUNTS
        if any(coefficients[counts[-1] :]) or 0 < len(coefficients) < 4:
            raise CameraError(
                f"{model} takes {'4' if is_fisheye else '4, 5, 8, 12 or 14'} distortion "
                f"coefficients, but there are {len(coefficients)}"
            )
        count = next(count for count in counts if not any(coefficients[count:]))
        return cls(
            {4: "equidistant", 5: "plumb_bob"}.get(count, "rational_polynomial"),
            tuple(float(value) for value in [*coefficients, *[0] * count][:count]),
        )

    @property
    def is_pinhole(self) -> bool:
        return self.model != "equidistant" and not any(self.coefficients)

    def project(self, rays: Array) -> Array:
        """Map rays (..., 3) to the image plane (..., 2), or to NaN where the lens cannot see."""
        if self.is_pinhole:
            return np.asarray(rays[..., :2] / np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan))
        sideways = np.hypot(rays[..., 0], rays[..., 1])
        angle = np.arctan2(sideways, rays[..., 2])
        angle = np.where(angle <= self._radial_table[0][-1], angle, np.nan)
        direction = rays[..., :2] / np.maximum(sideways, 1e-12)[..., None]
        radial = direction * self._radius(angle)[..., None]
        return self._tilted(radial + self._tangential(direction, angle))

    def unproject(self, points: Array) -> Array:
        """Map image-plane points (..., 2) to unit rays (..., 3).

        A point beyond the edge of the model's valid field gets the ray at that edge.
        """
        if self.is_pinhole:
            rays = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
            return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))
        angles, radii = self._radial_table
        radial = points = self._tilted(points, back=True)
        for _ in range(8):
            radius = np.linalg.norm(radial, axis=-1)
            direction = radial / np.maximum(radius, 1e-12)[..., None]
            angle = np.interp(radius, radii, angles)
            radial = points - self._tangential(direction, angle)
        return np.concatenate([direction * np.sin(angle)[..., None], np.cos(angle)[..., None]], -1)

    def _radius(self, angle: Array) -> Array:
        polynomial: Callable[..., Array] = np.polynomial.polynomial.polyval
        if self.model == "equidistant":
            return np.asarray(angle * polynomial(angle**2, (1, *self.coefficients)))
        k1, k2, _, _, k3, *divisor = self.coefficients[:8]
        radius = np.tan(angle)
        gain = polynomial(radius**2, (1, k1, k2, k3)) / polynomial(radius**2, (1, *divisor))
        return np.asarray(radius * gain)

    def _tangential(self, direction: Array, angle: Array) -> Array:
        if self.model == "equidistant":
            return np.zeros_like(direction)
        p1, p2 = self.coefficients[2:4]
        x, y = np.moveaxis(direction * np.tan(angle)[..., None], -1, 0)
        displacement = np.stack(
            [2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y],
            axis=-1,
        )
        if prism := self.coefficients[8:12]:
            square = (x * x + y * y)[..., None]
            displacement += square * prism[::2] + square**2 * prism[1::2]
        return np.asarray(displacement)

    def _tilted(self, points: Array, *, back: bool = False) -> Array:
        """Project onto a sensor that is rotated about x and then about y."""
        if not any(self.coefficients[12:]):
            return points
        (cos_x, cos_y), (sin_x, sin_y) = (f(self.coefficients[12:]) for f in (np.cos, np.sin))
        tilt = np.array(
            [[cos_x, 0, 0], [-sin_x * sin_y, cos_y, 0], [sin_y, -cos_y * sin_x, cos_y * cos_x]]
        )
        tilt = np.linalg.inv(tilt) if back else tilt
        moved = points @ tilt[:, :2].T + tilt[:, 2]
        return np.asarray(moved[..., :2] / moved[..., 2:])

    @cached_property
    def _radial_table(self) -> tuple[Array, Array]:
        """Angles from the axis and their radii, up to where the polynomial folds back."""
        angles = np.linspace(0, np.radians(120 if self.model == "equidistant" else 80), 4096)
        radii = self._radius(angles)
        folds = np.flatnonzero(np.diff(radii) <= 0)
        end = folds[0] + 1 if folds.size else len(angles)
        return angles[:end], radii[:end]
