"""Thin, oriented edges of an image and of its depth."""

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Image

# An edge's gradient is at least this many times the median gradient, which noise sets.
NOISE_FACTOR = 2.5
# The least gradient of an edge, in grey levels per pixel, and in metres of depth per metre across.
MIN_IMAGE_GRADIENT, MIN_DEPTH_GRADIENT = 1.5, 0.2
# An edge's gradient must stand out from the gradient this many pixels to either side.
SIDE = 3
DIRECTIONS = 16
# A pixel's direction bits tell of the edges up to this many pixels away.
SPREAD = 2
# Of an edge's strength, from 0 to 255. Weaker edges set no direction bits.
MIN_SPREAD_STRENGTH = 100


def image_edges(image: Image) -> Array:
    """Return each pixel's edge as `uint8` (height, width, 2): its direction and its strength.

    A direction is the gradient's, in 256ths of a turn. Strength is zero away from an edge.
    """
    dx, dy = (cv2.Sobel(image, cv2.CV_16S, *order) for order in ((1, 0), (0, 1)))
    dx, dy = _steepest_channel(dx, dy)
    return _thin_edges(dx, dy, MIN_IMAGE_GRADIENT)


def depth_edges(depth: Array, focal: float) -> Array:
    """Return the steps in a depth image with no holes, like `image_edges`. They point downhill."""
    logarithm = cv2.log(depth)
    dx, dy = (cv2.Sobel(logarithm, -1, *order, scale=focal / 8) for order in ((1, 0), (0, 1)))
    return _thin_edges(dx, dy, MIN_DEPTH_GRADIENT)


def direction_bits(in_depth: Array, in_image: Array) -> Array:
    """Return, as `uint32`, a bit for each direction in which an edge near a pixel points.

    The low 16 bits are for depth and the high 16 for the image, where an edge points both ways
    since an object may be lighter or darker than its background.
    """
    lower = np.arange(256) * DIRECTIONS // 256
    one_way = 1 << lower | 1 << (lower + 1) % DIRECTIONS
    both_ways = (one_way | np.roll(one_way, 128)) << DIRECTIONS
    bits = np.zeros(in_depth.shape[:2], np.int32)
    for edges, table in ((in_depth, one_way), (in_image, both_ways)):
        own: Array = cv2.LUT(edges[..., 0], table.astype(np.int32))
        bits |= own * (edges[..., 1] >= MIN_SPREAD_STRENGTH)
    for _ in range(SPREAD):
        for lines in (bits, bits.T):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return bits.view(np.uint32)


def _thin_edges(dx: Array, dy: Array, least: float) -> Array:
    # The change of the gradient measures noise, where the gradient itself would include slopes.
    noise = np.hypot(*(one[4::8, 4::8] - one[:-4:8, :-4:8] for one in (dx, dy))) / np.sqrt(2)
    threshold = max(least, NOISE_FACTOR * float(np.median(noise)) if noise.size else 0.0)
    # OpenCV's magnitude rounds by its arrays' addresses, so a frame's edges would vary.
    edges: Array = _ridges(dx, dy, np.sqrt(dx * dx + dy * dy), cv2.phase(dx, dy), threshold)
    return edges


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _steepest_channel(dx: Array, dy: Array) -> tuple[Array, Array]:
    """Return each pixel's gradient in the channel where Sobel's filter gives the most."""
    height, width = dx.shape[:2]
    best_x, best_y = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            x, y = dx[row, column, 0], dy[row, column, 0]
            for channel in range(1, 3):
                u, v = dx[row, column, channel], dy[row, column, channel]
                steeper = u * u + v * v > x * x + y * y
                x, y = u if steeper else x, v if steeper else y
            best_x[row, column], best_y[row, column] = x * 0.125, y * 0.125
    return best_x, best_y


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _ridges(dx: Array, dy: Array, sizes: Array, angles: Array, threshold: float) -> Array:
    """Keep the pixels where the gradient peaks, along its own direction, by over `threshold`."""
    height, width = dx.shape
    edges = np.zeros((height, width, 2), np.uint8)
    for row in range(SIDE, height - SIDE):
        for column in range(SIDE, width - SIDE):
            size = sizes[row, column]
            if size <= threshold:
                continue
            x, y = dx[row, column] / size, dy[row, column] / size
            right, down = int(1.3 * x + 2.5) - 2, int(1.3 * y + 2.5) - 2
            if (
                size < sizes[row + down, column + right]
                or size <= sizes[row - down, column - right]
            ):
                continue
            peak = size
            for side in (-SIDE, SIDE):
                at = row + side * down, column + side * right
                peak -= 0.5 * min(max(dx[at] * x + dy[at] * y, -0.5 * size), size)
            if peak > threshold:
                edges[row, column, 0] = int(angles[row, column] * (128 / np.pi) + 0.5) & 255
                edges[row, column, 1] = 255 * peak / (peak + 2 * threshold)
    return edges
