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
# How alike two directions are, by their difference in 256ths of a turn: 255 if they are parallel,
# and 0 from 30 degrees on.
ALIGNMENT = np.interp(np.cos(np.arange(256) * np.pi / 128), (0.75**0.5, 1), (0, 255)).astype(int)
EITHER_WAY = ALIGNMENT + np.roll(ALIGNMENT, 128)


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
    count, nearness = matches.shape[2], np.empty(2 * MAX_TAPS + 1, np.int64)
    for index in range(len(poses)):
        fx, fy, cx, cy = levels[index, 0], levels[index, 1], levels[index, 2], levels[index, 3]
        width, height, start = int(levels[index, 4]), int(levels[index, 5]), int(levels[index, 6])
        pose, view = poses[index], views[index]
        sharpness = min(1.12 * pose[2, 3] / (fx * max(0.5 * reach, 0.025) * diameter), 1.0) ** 2
        for tap in range(len(nearness)):
            nearness[tap] = int(255 / (1 + sharpness * (tap - MAX_TAPS) ** 2)) << 13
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
            # This is the search's hottest loop. So it counts in integers, places in 65536ths of a
            # pixel, and keeps the tap of the best edge in the low bits of that edge's value.
            direction, in_depth, in_image, clutter = _direction(du, dv), 0, 0, 0
            column, row = int((u - taps * du) * 65536), int((v - taps * dv) * 65536)
            right, down = int(du * 65536), int(dv * 65536)
            for tap in range(MAX_TAPS - taps, MAX_TAPS + taps + 1):
                pixel = np.uint64(start + (row >> 16) * width + (column >> 16))
                near, column, row = nearness[np.uint64(tap)], column + right, row + down
                value = ALIGNMENT[np.uint8(edges[pixel, 0] - direction)] * edges[pixel, 1]
                in_depth = max(in_depth, value * near + tap)
                angle, strength = np.uint8(edges[pixel, 2] - direction), edges[pixel, 3]
                value = EITHER_WAY[angle] * strength * near
                in_image = max(in_image, value + (np.int64(angle) << 5) + tap)
                clutter += strength > 0
            depth_tap, image_tap, angle = in_depth & 31, in_image & 31, np.uint8(in_image >> 5)
            depth_edge, image_edge = (in_depth >> 13) / 255**3, (in_image >> 13) / 255**3
            match = EITHER_WAY[angle] * (nearness[image_tap] >> 13) / 255**2 * (image_edge > 0)
            matches[5, index, point], matches[6, index, point] = 1, depth_edge
            matches[7, index, point] = image_edge if ALIGNMENT[angle] else -image_edge
            matches[8, index, point], matches[9, index, point] = match, clutter / (2 * taps + 1)
            offset = (depth_tap - MAX_TAPS) * depth_edge + (image_tap - MAX_TAPS) * image_edge
            offset /= depth_edge + image_edge + 1e-9
            # The edges lie at the centres of their pixels.
            offset += ((int(u) + 0.5 - u) * nx + (int(v) + 0.5 - v) * ny) / length
            weight = OUTLINE_WEIGHT * max(depth_edge, image_edge)
            arm, normal = (ax / diameter, ay / diameter, az / diameter), (nx, ny, -nx * x - ny * y)
            _write(equations, index, count + point, arm, normal, offset * stride, weight)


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
