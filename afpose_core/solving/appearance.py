"""Evidence from how an object looked a moment ago: each of its points keeps its colour."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Pose
from afpose_core.geometry.view import View
from afpose_core.solving.solver import Quadratic

# The solver's first steps use the more blurred crop, which converges from further away.
BLURS, COARSE_STEPS = (3.0, 1.0), 2
# A point's colour may differ by this noise, plus the image's gradient times this misalignment.
NOISE_LEVELS, MISALIGNMENT_PIXELS = 9.0, 0.4
# Neighbouring points share their errors, so this many count as one.
CORRELATED_POINTS = 12.0


@dataclass(frozen=True, eq=False)
class Picture:
    """A view's crop, at each of `BLURS`."""

    view: View
    levels: tuple[Array, ...]

    @classmethod
    def from_crop(cls, view: View, crop: Image) -> Picture:
        colours = crop.astype(np.float32)
        sides = (2 * round(2 * blur) + 1 for blur in BLURS)
        return cls(
            view,
            tuple(cv2.GaussianBlur(colours, (n, n), s) for n, s in zip(sides, BLURS, strict=True)),
        )

    def colours(self, pixels: Array) -> tuple[Array, ...]:
        places = pixels[None].astype(np.float32)
        return tuple(cv2.remap(x, places, None, cv2.INTER_LINEAR)[0] for x in self.levels)


@dataclass(frozen=True, eq=False)
class Appearance:
    """A body's points (n, 3), their earlier `colours` (n, 3) at each blur, and a new picture."""

    points: Array
    colours: tuple[Array, ...]
    picture: Picture

    def at(self, pose: Pose, step: int) -> Quadratic:
        gradient, information, _ = self._compared(pose, int(step >= COARSE_STEPS))
        return Quadratic(gradient, information)

    def changed_share(self, pose: Pose) -> float:
        """Return the share of the points that have another colour now, or have left the crop."""
        return self._compared(pose, 1)[2]

    def _compared(self, pose: Pose, level: int) -> tuple[Array, Array, float]:
        view, placing = self.picture.view, (pose.rotation, pose.translation)
        lens = view.camera_from_view, view.camera.fx, view.camera.cx
        compared: tuple[Array, Array, float] = _compare(
            self.points, self.colours[level], self.picture.levels[level], *placing, *lens
        )
        return compared


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _compare(
    points: Array,
    colours: Array,
    image: Array,
    rotation: Array,
    translation: Array,
    camera_from_view: Array,
    focal: float,
    middle: float,
) -> tuple[Array, Array, float]:
    gradient, information, same = np.zeros(6), np.zeros((6, 6)), 0
    arm, seen, across, down = np.empty(3), np.empty(3), np.empty(6), np.empty(6)
    for index in range(len(points)):
        seen[:] = 0
        for i in range(3):
            arm[i] = 0
            for j in range(3):
                arm[i] += rotation[i, j] * points[index, j]
            for j in range(3):
                seen[j] += (arm[i] + translation[i]) * camera_from_view[i, j]
        scale, u, v = focal / seen[2], seen[0] / seen[2], seen[1] / seen[2]
        x, y = u * focal + middle, v * focal + middle
        if not (seen[2] > 0 and 0 <= x < len(image) - 1 and 0 <= y < len(image) - 1):
            continue
        left, top = int(x), int(y)
        x, y = x - left, y - top
        # Products of the image's gradients and the residuals, summed over the three channels.
        xx = xy = yy = xr = yr = rr = 0.0
        for channel in range(3):
            a, b = image[top, left, channel], image[top, left + 1, channel]
            c, d = image[top + 1, left, channel], image[top + 1, left + 1, channel]
            upper, lower = a + (b - a) * x, c + (d - c) * x
            by_x, by_y = (b - a) * (1 - y) + (d - c) * y, lower - upper
            residual = upper + by_y * y - colours[index, channel]
            xx, xy, yy = xx + by_x * by_x, xy + by_x * by_y, yy + by_y * by_y
            xr, yr, rr = xr + by_x * residual, yr + by_y * residual, rr + residual * residual
        allowed = 3 * NOISE_LEVELS**2 + (xx + yy) * MISALIGNMENT_PIXELS**2
        same += rr < allowed
        weight = 3 / (CORRELATED_POINTS * (allowed + rr))
        for i in range(3):
            across[i] = scale * (camera_from_view[i, 0] - u * camera_from_view[i, 2])
            down[i] = scale * (camera_from_view[i, 1] - v * camera_from_view[i, 2])
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            across[3 + i] = arm[j] * across[k] - arm[k] * across[j]
            down[3 + i] = arm[j] * down[k] - arm[k] * down[j]
        for i in range(6):
            gradient[i] += weight * (xr * across[i] + yr * down[i])
            first = weight * (xx * across[i] + xy * down[i])
            second = weight * (xy * across[i] + yy * down[i])
            for j in range(6):
                information[i, j] += first * across[j] + second * down[j]
    return gradient, information, 1 - same / len(points)
