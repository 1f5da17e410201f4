"""The points of a frame at which templates are tried."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.matching.pyramid import LEVEL_RATIO, FramePyramid

# An object is sought at the level where it spans at most LEVEL_PIXELS, and must span MIN_PIXELS.
LEVEL_PIXELS, MIN_PIXELS = 64.0, 14.0
MAX_ANCHORS, MAX_ON_PLANES = 2048, 512
# In diameters: how far from a reading an anchor may be in a hole, how far in depth a neighbour may
# be to count for its normal, and how far from a plane a reading may be to lie on it.
MAX_HOLE, NEIGHBOUR, PLANE_TOLERANCE = 0.2, 0.12, 0.025
# The mean strength, from 0 to 1, of the edges around an anchor that lies on a large plane.
MIN_ENCLOSURE = 0.3
MAX_SLANT = np.radians(70)
COMPASS = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(16) * np.pi / 8])


@dataclass(frozen=True, eq=False)
class Anchors:
    """Points (n, 3) in the camera's frame, in order of slant, each with its pyramid level.

    `frames` (n, 3, 3) have z along the line of sight, and are turned about it by a whole number of
    sixteenths of a turn, `rolls`, so that the normal leans towards x. `slants` is how far it leans.
    """

    points: Array
    frames: Array
    rolls: Array
    slants: Array
    levels: Array

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array | slice) -> Anchors:
        return Anchors(*(values[chosen] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class AnchorSites:
    """The places of a frame that could lie on an object of some size, the likeliest first.

    Any number of the first are spread evenly, though more densely where edges enclose them. Each
    has a point (n, 3) in the camera's frame and a pyramid level, and may lie on a plane that is
    wider than the object.
    """

    frame: FramePyramid
    diameter: float
    points: Array
    levels: Array
    is_on_plane: Array

    @classmethod
    def from_pyramid(cls, frame: FramePyramid, diameter: float) -> AnchorSites:
        found = _sites(frame.levels, frame.filled, frame.hole_distance, frame.contrast, diameter)
        found = found[np.argsort(found[:, 5], kind="stable")]
        return cls(frame, diameter, found[:, :3], found[:, 3].astype(np.int64), found[:, 4] > 0)

    def best(self, explained: Mask | None) -> Array:
        """Return the indices of the best sites outside a mask of the finest level."""
        is_open = np.ones(len(self.points), bool)
        if explained is not None:
            columns, rows = (self.frame.camera.project(self.points) + 0.5).astype(int).T
            is_open = ~explained[rows, columns]
        is_open &= ~self.is_on_plane | ((is_open & self.is_on_plane).cumsum() <= MAX_ON_PLANES)
        return np.flatnonzero(is_open)[:MAX_ANCHORS]

    def anchors(self, chosen: Array) -> Anchors:
        """Fit a plane at each of some sites, and leave out those that are seen edge-on."""
        points, levels = self.points[chosen], self.levels[chosen]
        normals = _fit_planes(self.frame.levels, self.frame.filled, points, levels, self.diameter)
        frames = _sight_frames(points)
        x, y, z = np.einsum("nij,ni->jn", frames, normals)
        rolls = np.rint(np.arctan2(y, x) * 8 / np.pi).astype(np.int64) % len(COMPASS)
        cosine, sine = COMPASS[rolls].T[..., None]
        across, down = frames[..., 0].copy(), frames[..., 1].copy()
        frames[..., 0], frames[..., 1] = (
            cosine * across + sine * down,
            cosine * down - sine * across,
        )
        slants = np.arctan2(np.hypot(x, y), -z)
        order = np.argsort(slants, kind="stable")
        return Anchors(points, frames, rolls, slants, levels)[order[slants[order] < MAX_SLANT]]


def _sight_frames(points: Array) -> Array:
    """Return the shortest rotations (n, 3, 3) that turn the optical axis towards points."""
    x, y, z = points.T / np.linalg.norm(points, axis=1)
    k = 1 / (1 + z)
    rows = [[1 - k * x * x, -k * x * y, x], [-k * x * y, 1 - k * y * y, y], [-x, -y, z]]
    return np.ascontiguousarray(np.transpose(rows, (2, 0, 1)))


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _sites(
    levels: Array, depth: Array, hole_distance: Array, contrast: Array, diameter: float
) -> Array:
    """Return rows of x, y, z, level, whether it is on a large plane, and a key to thin them by."""
    found, count = np.empty((len(depth) // 2 + 1, 6)), 0
    for level in range(len(levels)):
        fx, fy, cx, cy = levels[level, 0], levels[level, 1], levels[level, 2], levels[level, 3]
        width, height, start = int(levels[level, 4]), int(levels[level, 5]), int(levels[level, 6])
        most = LEVEL_PIXELS if level < len(levels) - 1 else 4 * LEVEL_PIXELS
        # An object that is small even in the finest level needs anchors closer together.
        for stride in range(3 if level else 2, 4):
            least = MIN_PIXELS if stride == 2 else 0.98 * LEVEL_PIXELS / LEVEL_RATIO
            limit = 0.98 * LEVEL_PIXELS / LEVEL_RATIO if stride == 2 else most
            for row in range(2, height - 2, stride):
                for column in range(2, width - 2, stride):
                    z = depth[start + row * width + column]
                    span = diameter * fx / z
                    if not least <= span < limit:
                        continue
                    if hole_distance[start + row * width + column] > MAX_HOLE * span:
                        continue
                    # Inverse depth is linear along any line of a plane. Two lines that are longer
                    # than the object show that this surface is not the object's alone.
                    lines, tolerance = 0, 2 * PLANE_TOLERANCE * diameter / z
                    for line in range(8):
                        for step in range(4, 0, -1):
                            right = int(0.14 * step * span * COMPASS[line, 0])
                            down = int(0.14 * step * span * COMPASS[line, 1])
                            a = min(row + down, height - 1) * width
                            a += min(max(column + right, 0), width - 1)
                            b = max(row - down, 0) * width + min(max(column - right, 0), width - 1)
                            if abs(z / depth[start + a] + z / depth[start + b] - 2) > tolerance:
                                break
                            lines += step == 1
                        if lines == 2:
                            break
                    enclosure = 0.0
                    for ray in range(0, 16, 2):
                        strongest = 0
                        for step in range(4, int(0.6 * span) + 1, 5):
                            u = column + int(step * COMPASS[ray, 0])
                            v = row + int(step * COMPASS[ray, 1])
                            if 0 <= u < width and 0 <= v < height:
                                strongest = max(strongest, contrast[start + v * width + u])
                        enclosure += strongest / (8 * 255)
                    if lines == 2 and enclosure < MIN_ENCLOSURE:
                        continue
                    weight = (enclosure + 0.1) ** (4 if lines == 2 else 2) * min(span / 45, 1) ** 2
                    # This sequence, after the plastic number, thins a grid evenly at any rate.
                    dither = (0.754877666 * (column // stride) + 0.569840291 * (row // stride)) % 1
                    found[count, 0], found[count, 1] = (column - cx) / fx * z, (row - cy) / fy * z
                    found[count, 2], found[count, 3], found[count, 4] = z, level, lines == 2
                    found[count, 5] = (dither + 0.05) / weight
                    count += 1
    return found[:count]


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fit_planes(
    levels: Array, depth: Array, points: Array, level_of: Array, diameter: float
) -> Array:
    """Move each point along its ray onto the plane of its neighbours, and return their normals.

    A point whose neighbours fix no plane gets a normal that faces away from the camera.
    """
    normals = np.zeros((len(points), 3))
    for index in range(len(points)):
        level = level_of[index]
        fx, fy, cx, cy = levels[level, 0], levels[level, 1], levels[level, 2], levels[level, 3]
        width, start, z = int(levels[level, 4]), int(levels[level, 6]), points[index, 2]
        x, y = points[index, 0] / z, points[index, 1] / z
        middle = start + int(y * fy + cy + 0.5) * width + int(x * fx + cx + 0.5)
        n = su = sv = sh = uu = uv = vv = uh = vh = 0.0
        for v in range(-2, 3):
            for u in range(-2, 3):
                h = depth[middle + v * width + u] - z
                if abs(h) < NEIGHBOUR * diameter:
                    n, su, sv, sh = n + 1, su + u, sv + v, sh + h
                    uu, uv, vv, uh, vh = uu + u * u, uv + u * v, vv + v * v, uh + u * h, vh + v * h
        uu, uv, vv = uu - su * su / n, uv - su * sv / n, vv - sv * sv / n
        uh, vh, determinant = uh - su * sh / n, vh - sv * sh / n, uu * vv - uv * uv
        normals[index, 2] = 1
        if n >= 12 and determinant > 1:
            a, b = (uh * vv - vh * uv) / determinant, (vh * uu - uh * uv) / determinant
            z += (sh - a * su - b * sv) / n
            points[index, 0], points[index, 1], points[index, 2] = x * z, y * z, z
            a, b = a * fx / z, b * fy / z
            normals[index, 0], normals[index, 1], normals[index, 2] = a, b, -1 - a * x - b * y
    return normals
