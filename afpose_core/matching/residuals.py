"""How far each point of a template lies from what the frame shows, at many poses at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.templates import Templates

# A pose is compared with the finest level at which its object spans at most this many pixels.
LEVEL_PIXELS = 90.0
# In diameters: a reading this far before a point of the outline hides it.
HIDDEN = 0.05
# An edge is sought at least and at most this many pixels to either side of the outline.
MIN_TAPS, MAX_TAPS = 2, 8
OUTLINE_WEIGHT = 0.5
# The residual of a surface point that has no reading, and of one outside the image.
NO_READING, OUT_OF_VIEW = 1e3, -1e3
# How alike two directions are, by their difference in 256ths of a turn: 1 if they are parallel,
# and 0 from 30 degrees on.
_COSINES = np.cos(np.arange(256) * np.pi / 128)
ALIGNMENT = ((_COSINES - np.cos(np.pi / 6)) / (1 - np.cos(np.pi / 6))).clip(0)
SIGNED_ALIGNMENT = ALIGNMENT - np.roll(ALIGNMENT, 128)


class OutlineMatches(NamedTuple):
    """For each pose and point of its outline, (n, points)."""

    column: Array
    row: Array
    z: Array
    right: Array
    """With `down`, the unit direction in the image that leads out of the silhouette."""
    down: Array
    is_visible: Array
    depth_edge: Array
    """From 0 to 1: how strong, near and parallel the best step in depth is."""
    image_edge: Array
    """The same for the image. It is negative if the inside is the lighter."""
    image_match: Array
    """How near and parallel that edge is, however faint."""
    clutter: Array
    """The share of the nearby pixels that lie on any edge of the image."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """`surface` (n, points) is how many diameters the depth lies behind each surface point.

    `equations` (n, 7, 2 × points) are the weighted, linearised residuals of both kinds of point:
    three columns for translation, three for rotation in radians per diameter, and the residual.
    `noise` (n) is the depth's standard deviation in diameters, and `levels` (n, 7) the pyramid's.
    """

    surface: Array
    outline: OutlineMatches
    equations: Array
    noise: Array
    levels: Array

    @classmethod
    def from_poses(
        cls,
        frame: FramePyramid,
        templates: Templates,
        poses: Array,
        views: Array,
        *,
        points: int,
        reach: float,
    ) -> Residuals:
        """Poses are (n, 3, 4). What lies over `reach` diameters from a point counts for little."""
        diameter, distances = templates.diameter, poses[:, 2, 3]
        levels = frame.levels[frame.level_for(distances, diameter, LEVEL_PIXELS)]
        noise = frame.noise_at(distances) / diameter
        equations = np.zeros((len(poses), 7, 2 * points), np.float32)
        surface = np.empty((len(poses), points), np.float32)
        outline = np.zeros((len(OutlineMatches._fields), len(poses), points), np.float32)
        shared = levels, frame.depth, poses, views, diameter, reach, equations
        _compare_surface(*shared, templates.surface, noise, surface)
        _compare_outline(*shared, templates.outline, frame.edges, outline)
        return cls(surface, OutlineMatches(*outline), equations, noise, levels)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _compare_surface(
    levels: Array,
    depth: Array,
    poses: Array,
    views: Array,
    diameter: float,
    reach: float,
    equations: Array,
    surface: Array,
    noise: Array,
    residuals: Array,
) -> None:
    """Fill in `residuals`, and the first half of `equations`."""
    for index in range(len(poses)):
        fx, fy, cx, cy = levels[index, 0], levels[index, 1], levels[index, 2], levels[index, 3]
        width, height, start = int(levels[index, 4]), int(levels[index, 5]), int(levels[index, 6])
        pose, view = poses[index], views[index]
        sharpness = 1 / (0.25 * reach**2 + 4 * noise[index] ** 2)
        for point in range(residuals.shape[1]):
            ax, ay, az = rotated(pose, surface, view, point, 0)
            z = max(az + pose[2, 3], 1e-6)
            x, y = (ax + pose[0, 3]) / z, (ay + pose[1, 3]) / z
            u, v = x * fx + cx + 0.5, y * fy + cy + 0.5
            if not (0 <= u < width and 0 <= v < height):
                residuals[index, point] = OUT_OF_VIEW
                continue
            reading = depth[np.uint64(start + int(v) * width + int(u))]
            if reading == 0:
                residuals[index, point] = NO_READING
                continue
            nx, ny, nz = rotated(pose, surface, view, point, 3)
            facing = nx * x + ny * y + nz
            # The distance to the tangent plane, except that a steep face cannot excuse any gap.
            residual = min((reading - z) * max(-facing, 0.4) / diameter, 1.0)
            residuals[index, point] = max(residual, -1.0)
            weight = 1 / (1 + sharpness * residual * residual)
            arm = ax / diameter, ay / diameter, az / diameter
            _write(equations, index, point, arm, (nx, ny, nz), (reading - z) * facing, weight)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _compare_outline(
    levels: Array,
    depth: Array,
    poses: Array,
    views: Array,
    diameter: float,
    reach: float,
    equations: Array,
    outline: Array,
    edges: Array,
    matches: Array,
) -> None:
    """Fill in `matches`, in the order of `OutlineMatches`, and the second half of `equations`."""
    count = matches.shape[2]
    for index in range(len(poses)):
        fx, fy, cx, cy = levels[index, 0], levels[index, 1], levels[index, 2], levels[index, 3]
        width, height, start = int(levels[index, 4]), int(levels[index, 5]), int(levels[index, 6])
        pose, view = poses[index], views[index]
        for point in range(count):
            ax, ay, az = rotated(pose, outline, view, point, 0)
            nx, ny, nz = rotated(pose, outline, view, point, 3)
            z = max(az + pose[2, 3], 1e-6)
            x, y = (ax + pose[0, 3]) / z, (ay + pose[1, 3]) / z
            u, v = x * fx + cx + 0.5, y * fy + cy + 0.5
            # A tap moves by a whole pixel along one axis.
            du, dv = nx - x * nz, ny - y * nz
            longer = max(abs(du), abs(dv)) + 1e-9
            du, dv = du / longer, dv / longer
            length = np.sqrt(du * du + dv * dv) + 1e-9
            nx, ny, stride = du / length, dv / length, length * z / fx
            matches[0, index, point], matches[1, index, point], matches[2, index, point] = u, v, z
            matches[3, index, point], matches[4, index, point] = nx, ny
            taps = int(min(max(reach * diameter / stride + 0.5, MIN_TAPS), MAX_TAPS))
            if not (taps <= u < width - taps - 1 and taps <= v < height - taps - 1):
                continue
            reading = depth[np.uint64(start + int(v + dv) * width + int(u + du))]
            if 0 < reading < z - (HIDDEN + reach) * diameter:
                continue
            direction = _direction(du, dv)
            sharpness = min(stride / (max(0.5 * reach, 0.025) * diameter), 1.0) ** 2
            in_depth = in_image = image_match = depth_tap = image_tap = clutter = 0.0
            for tap in range(-taps, taps + 1):
                pixel = np.uint64(start + int(v + tap * dv) * width + int(u + tap * du))
                near = 1 / (1 + sharpness * tap * tap)
                value = ALIGNMENT[np.uint8(edges[pixel, 0] - direction)] * near * edges[pixel, 1]
                depth_tap = tap if value > in_depth else depth_tap
                in_depth = max(in_depth, value)
                match = SIGNED_ALIGNMENT[np.uint8(edges[pixel, 2] - direction)] * near
                value = match * edges[pixel, 3]
                is_better = abs(value) > abs(in_image)
                image_tap = tap if is_better else image_tap
                image_match = abs(match) if is_better else image_match
                in_image = value if is_better else in_image
                clutter += edges[pixel, 3] > 0
            matches[5, index, point], matches[6, index, point] = 1, in_depth / 255
            matches[7, index, point], matches[8, index, point] = in_image / 255, image_match
            matches[9, index, point] = clutter / (2 * taps + 1)
            in_image = abs(in_image)
            shift = (depth_tap * in_depth + image_tap * in_image) / (in_depth + in_image + 1e-9)
            # The edges lie at the centres of their pixels.
            shift += ((int(u) + 0.5 - u) * nx + (int(v) + 0.5 - v) * ny) / length
            weight = OUTLINE_WEIGHT * max(in_depth, in_image) / 255
            arm, normal = (ax / diameter, ay / diameter, az / diameter), (nx, ny, -nx * x - ny * y)
            _write(equations, index, count + point, arm, normal, shift * stride, weight)


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def rotated(
    pose: Array, points: Array, view: int, point: int, first: int
) -> tuple[float, float, float]:
    """Rotate the vector that starts at column `first` of a template's point."""
    x, y = points[view, point, first], points[view, point, first + 1]
    z = points[view, point, first + 2]
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _write(
    equations: Array,
    index: int,
    row: int,
    arm: tuple[float, float, float],
    normal: tuple[float, float, float],
    residual: float,
    weight: float,
) -> None:
    """Write the equation which moves the point at `arm` along `normal` by `residual`."""
    x, y, z = weight * normal[0], weight * normal[1], weight * normal[2]
    equations[index, 0, row], equations[index, 1, row], equations[index, 2, row] = x, y, z
    equations[index, 3, row] = arm[1] * z - arm[2] * y
    equations[index, 4, row] = arm[2] * x - arm[0] * z
    equations[index, 5, row] = arm[0] * y - arm[1] * x
    equations[index, 6, row] = weight * residual


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _direction(x: float, y: float) -> int:
    """Return the angle, in 256ths of a turn, of a vector whose larger component is 1 or -1."""
    ratio = x * y
    angle = ratio * (43.1 - 11.1 * abs(ratio))
    angle = angle + 128 * (x < 0) if abs(x) >= abs(y) else 64 - angle + 128 * (y < 0)
    return int(angle + 256.5)
