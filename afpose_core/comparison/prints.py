"""Comparing a mesh's own colours with the image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numba
import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.comparison.agreement import Agreement
from afpose_core.comparison.pixels import NO_READING
from afpose_core.comparison.projection import pixel_of, rotated, window_of
from afpose_core.geometry import Mesh

POINTS, SAMPLES_PER_POINT, NEIGHBOURS = 3000, 12, 68
# Colours are compared in a window in which the diameter spans at most this many pixels, after a
# blur of this many diameters. Detail is what a wider blur removes, and so is free of shading.
SPAN, BLUR, WIDE_BLUR = 64, 0.015, 0.05
# This many grey levels are added before the logarithm, since the ratios of dark colours are noise.
BLACK_LEVEL = np.float32(25)
# Brightness, red against green, and blue against both. Shading changes only the first.
CHANNELS = np.array([[0.2, 0.2, 0.2], [0.7, -0.7, 0.0], [0.4, 0.4, -0.8]], np.float32)
# Colours that vary by less than the first are plain, and by less than the second have no detail.
PLAIN_VARIANCE, SMOOTH_VARIANCE = 0.004, 0.001
CLEAR_DETAIL = 0.1
# A correlation counts half over this many points.
FEW_POINTS = 60
# A colour whose hue, squared, is weaker than this is grey.
GREY = 0.05
# In diameters: the sideways errors of a pose that a close comparison allows for.
OFFSETS = np.mgrid[-2:3, -2:3, 0:1].reshape(3, -1).T * 0.011


class PrintMatches(NamedTuple):
    """Correlations (n) between image and print, up to 1.

    A plain print matches a plain image in `likeness`, and tells nothing in `detail`. `hue`
    compares the mean colours, of which grey tells nothing. `richness` is the share of the print
    in view that has detail, and `contrast` the variance of its colours.
    """

    likeness: Array
    detail: Array
    hue: Array
    richness: Array
    contrast: Array

    @property
    def overall(self) -> Array:
        """One number by which poses of the same shape are compared."""
        return np.asarray(2 * self.detail + self.hue - np.log(1.05 - self.likeness) / 2)


@dataclass(frozen=True, eq=False)
class Print:
    """Points (n, 3) all over a mesh, and what is printed at each (n, 7).

    That is its `log_colours`, the detail in those, and 1 if the detail is clear.
    """

    points: Array
    colours: Array

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> Print:
        assert mesh.colours is not None
        rng, areas = np.random.default_rng(0), np.linalg.norm(mesh.face_normals, axis=1)
        areas = np.where(mesh.guessed_faces, 1e-12 * areas, areas)
        chosen = rng.choice(len(areas), POINTS * SAMPLES_PER_POINT, p=areas / areas.sum())
        shares, corners = rng.dirichlet((1, 1, 1), len(chosen))[..., None], mesh.faces[chosen]
        samples = (mesh.vertices[corners] * shares).sum(axis=1)
        paint, points = (mesh.colours[corners] * shares).sum(axis=1), samples[:POINTS]
        if (texture := mesh.texture) is not None:
            paint = texture.sample((texture.coordinates[corners] * shares).sum(axis=1))
        colours = log_colours(paint[KDTree(samples).query(points, SAMPLES_PER_POINT)[1]].mean(1))
        detail = colours - colours[(tree := KDTree(points)).query(points, NEIGHBOURS)[1]].mean(1)
        rows = np.column_stack([colours, detail, np.square(detail).sum(axis=1) > CLEAR_DETAIL**2])
        # Neighbours are hidden together, so the tree's order makes branches predictable.
        return cls(points[tree.indices], rows[tree.indices])


class PrintComparison:
    """A print, and the part of the image that shows its mesh."""

    def __init__(self, printed: Print, agreement: Agreement) -> None:
        depth, drawn = agreement.depth, agreement.depth.projection
        self._print, self._pose, self._diameter = printed, drawn.pose, depth.diameter
        scale = min(1.0, SPAN * depth.pixel_size / depth.diameter)
        size = tuple(max(1, round(scale * side)) for side in drawn.depth.shape[::-1])
        corner = drawn.corner + agreement.offset.round().astype(int)
        window = window_of(drawn.level.image, corner, drawn.depth.shape)
        shown = depth.pixels.is_shown | (depth.pixels.states == NO_READING)
        surface = cv2.resize(drawn.depth * shown, size, interpolation=cv2.INTER_NEAREST_EXACT)
        # The rim is left out, since it is mixed with the background.
        inside = cv2.erode((surface > 0).astype(np.float32), np.ones((3, 3), np.uint8))
        span = depth.diameter / depth.pixel_size * scale
        image = cv2.resize(window, size, interpolation=cv2.INTER_AREA)
        colours = log_colours(cv2.GaussianBlur(image, (0, 0), max(BLUR * span, 0.5)))
        weighted = np.dstack([colours * inside[..., None], inside])
        around = cv2.GaussianBlur(weighted, (0, 0), max(WIDE_BLUR * span, 1.5))
        self._image = np.dstack([colours, colours - around[..., :3] / (around[..., 3:] + 1e-6)])
        self._surface, self._reach = surface * inside, depth.diameter * (2 / span + 0.01)
        scales, (fx, fy, cx, cy) = np.divide(size, drawn.depth.shape[::-1]), drawn.level.intrinsics
        centre = ((cx, cy) - drawn.corner + 0.5) * scales - 0.5
        self._intrinsics = np.concatenate([(fx, fy) * scales, centre])

    def roughly(self, motions: Array) -> PrintMatches:
        """Compare them after each of some `motions` (n, 3, 4) that keep the mesh's shape."""
        return self._matches(self._poses(motions))

    def closely(self, motion: Array) -> PrintMatches:
        """Return the best match within the pose's error, after one motion (3, 4)."""
        poses = self._poses(motion[None]).repeat(len(OFFSETS), axis=0)
        poses[..., 3] += OFFSETS * self._diameter
        matches = self._matches(poses)
        best = matches.overall.argmax()
        return PrintMatches(*(one[best] for one in matches))

    def _poses(self, motions: Array) -> Array:
        poses = self._pose.rotation @ motions
        poses[..., 3] += self._pose.translation
        return np.asarray(poses)

    def _matches(self, poses: Array) -> PrintMatches:
        frame = self._intrinsics, self._surface, self._image, self._reach
        sums, counts, detailed = _sums(self._print.points, self._print.colours, poses, *frame)
        printed, seen, print_squares, seen_squares, products = sums / counts[:, None]
        print_variance, seen_variance, covariance = (
            one.reshape(-1, 2, 3).sum(axis=2).T
            for one in (
                print_squares - printed**2,
                seen_squares - seen**2,
                products - printed * seen,
            )
        )
        total = print_variance[0] + seen_variance[0] + PLAIN_VARIANCE
        detail = covariance[1] / np.sqrt(
            (print_variance[1] + SMOOTH_VARIANCE) * (seen_variance[1] + SMOOTH_VARIANCE)
        )
        printed, seen = printed[:, 1:3], seen[:, 1:3]
        return PrintMatches(
            (2 * covariance[0] + PLAIN_VARIANCE) / total,
            detail * counts / (counts + FEW_POINTS),
            2 * (printed * seen).sum(axis=1) / ((printed**2 + seen**2).sum(axis=1) + GREY),
            detailed / counts,
            print_variance[0],
        )


def log_colours(colours: Array) -> Array:
    """Convert RGB colours (..., 3) to `CHANNELS` of their logarithms."""
    logarithms = np.log(colours.astype(np.float32).reshape(-1, 3) + BLACK_LEVEL)
    return np.asarray(logarithms @ CHANNELS.T).reshape(colours.shape)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _sums(
    points: Array,
    colours: Array,
    poses: Array,
    intrinsics: Array,
    surface: Array,
    image: Array,
    reach: float,
) -> tuple[Array, Array, Array]:
    """Sum print, image, their squares and their product (5, poses, 6) over the points that show."""
    sums, counts = np.zeros((5, len(poses), 6)), np.full(len(poses), 1e-9)
    detailed = np.zeros(len(poses))
    for index in range(len(poses)):
        pose = poses[index]
        for point in range(len(points)):
            x, y, z = rotated(pose, points[point, 0], points[point, 1], points[point, 2])
            z += pose[2, 3]
            u, v = pixel_of(intrinsics, x + pose[0, 3], y + pose[1, 3], z)
            if not (0 <= u < surface.shape[1] - 1 and 0 <= v < len(surface) - 1):
                continue
            row, column = int(v + 0.5), int(u + 0.5)
            if abs(surface[row, column] - z) < reach:
                counts[index] += 1
                detailed[index] += colours[point, 6]
                for channel in range(6):
                    printed, seen = colours[point, channel], image[row, column, channel]
                    sums[0, index, channel] += printed
                    sums[1, index, channel] += seen
                    sums[2, index, channel] += printed * printed
                    sums[3, index, channel] += seen * seen
                    sums[4, index, channel] += printed * seen
    return sums, counts, detailed
