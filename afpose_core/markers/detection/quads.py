"""Reading an image through many quadrilaterals (n, 4, 2) at once.

Each is a square seen in perspective. A place is given in that square, from (0, 0) to (1, 1).
"""

from functools import cache

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, Size
from afpose_core.geometry.board import UNIT_SQUARE, homogeneous

PROBES_A_SIDE = 12
INK_DEPTHS, PAPER_DEPTHS = (-0.05, -0.1), (0.04, 0.08)
SNAP_STEPS = 13


def as_grey(image: Image) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def homographies(quads: Array) -> Array:
    """Return the matrices (n, 3, 3) that take the unit square to each quadrilateral."""
    (x0, x1, x2, x3), (y0, y1, y2, y3) = quads.T
    scale = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2) + 1e-12
    a = ((x0 - x2) * (y3 - y2) - (x3 - x2) * (y0 - y2)) / scale
    b = ((x1 - x2) * (y0 - y2) - (x0 - x2) * (y1 - y2)) / scale
    rows = [
        [a * x1 - x0, b * x3 - x0, x0],
        [a * y1 - y0, b * y3 - y0, y0],
        [a - 1, b - 1, a * 0 + 1],
    ]
    return np.array(rows).transpose(2, 0, 1)


def located(quads: Array, places: Array) -> Array:
    """Return the pixels (n, ..., 2) at places (..., 2) in each quadrilateral."""
    flat = homogeneous(places.reshape(-1, 2)).T.astype(np.float32)
    mapped = homographies(quads).astype(np.float32) @ flat
    depth = np.where(mapped[:, 2] > 1e-6, mapped[:, 2], np.float32(np.nan))
    pixels = np.stack([mapped[:, 0] / depth, mapped[:, 1] / depth], axis=-1)
    return np.asarray(pixels.reshape(len(quads), *places.shape))


def sampled(image: Array, pixels: Array) -> Array:
    """Return an image's values at pixels (n, ..., 2), as floats, and NaN outside it."""
    shape = (*pixels.shape[:-1], *image.shape[2:])
    if not pixels.size:
        return np.zeros(shape, np.float32)
    flat = pixels.reshape(len(pixels), -1, 2).astype(np.float32, copy=False)
    values = cv2.remap(image, flat, None, cv2.INTER_LINEAR).astype(np.float32)
    values[cv2.inRange(flat, (0, 0), (image.shape[1] - 1, image.shape[0] - 1)) == 0] = np.nan
    return np.asarray(values.reshape(shape))


def patches(image: Array, quads: Array, side: int) -> Array:
    """Return each square as seen from the front, `side` pixels across."""
    steps = (np.arange(side) + 0.5) / side
    return sampled(image, located(quads, np.dstack(np.meshgrid(steps, steps))))


@cache
def around(offsets: tuple[float, ...], count: int = PROBES_A_SIDE) -> Array:
    """Return places (4, count, offsets, 2) along each side in turn, by how far outside it."""
    along, out = np.meshgrid(np.linspace(0.1, 0.9, count), offsets, indexing="ij")
    sides = (along, -out), (1 + out, along), (1 - along, 1 + out), (-out, 1 - along)
    return np.array([np.dstack(side) for side in sides])


def edge_tones(image: Array, quads: Array) -> tuple[Array, Array]:
    """Return the values (n, 4, PROBES_A_SIDE, ...) just inside each side, and just outside."""
    pixels = located(quads, around((*INK_DEPTHS, *PAPER_DEPTHS)))
    # Beside a whole square, the image's last pixel stands in for the paper beyond it.
    last = np.array(image.shape[1::-1]) - 1
    whole = ((quads > 0) & (quads < last)).all(axis=(1, 2))
    pixels[whole] = pixels[whole].clip(0, last)
    values = sampled(image, pixels)
    deep, deeper, near, far = np.moveaxis(values, 3, 0)
    return np.minimum(deep, deeper), np.maximum(near, far)


def snapped(grey: Array, quads: Array, reach: float) -> Array:
    """Move each side by up to `reach` sides, to where dark changes to light outwards."""
    offsets = np.linspace(-reach, reach, SNAP_STEPS + 2)
    values = sampled(grey, located(quads, around(tuple(offsets), 8)))
    # Each half of a side finds its own edge, which gives the side's tilt.
    rises = np.nan_to_num(values[..., 2:] - values[..., :-2]).reshape(-1, 4, 2, 4, SNAP_STEPS)
    rises = rises.sum(axis=3) * (1 - 0.25 * np.linspace(-1, 1, SNAP_STEPS) ** 2)
    strongest = rises.max(axis=3, keepdims=True)
    near = np.abs(np.arange(SNAP_STEPS) - rises.argmax(axis=3)[..., None]) <= 3
    weights = np.maximum(rises - 0.5 * strongest, 0) * near
    displacements = weights @ offsets[1:-1] / (weights.sum(axis=3) + 1e-6)
    seen = (strongest > 0.3 * strongest.max(axis=(1, 2), keepdims=True))[..., 0]
    displacements = np.where(seen, displacements, (displacements * seen)[..., ::-1])
    middle, tilt = (
        displacements.mean(axis=2),
        1.09 * (displacements[..., 1] - displacements[..., 0]),
    )
    outwards = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
    starts, ends = ((middle + sign * tilt)[..., None] * outwards for sign in (-1, 1))
    places = homogeneous(UNIT_SQUARE + starts + np.roll(ends, 1, axis=1))
    mapped = places @ homographies(quads).transpose(0, 2, 1)
    return np.asarray(mapped[..., :2] / mapped[..., 2:])


def side_lengths(quads: Array) -> Array:
    return np.asarray(np.linalg.norm(quads - np.roll(quads, -1, axis=1), axis=2))


def holds(quads: Array, points: Array) -> Array:
    """Tell whether each convex quadrilateral holds each point (m, 2), as (n, m)."""
    corners = homogeneous(quads)
    sides = np.cross(corners, np.roll(corners, -1, axis=1)) @ homogeneous(points).T
    return np.asarray((sides > 0).all(axis=1) | (sides < 0).all(axis=1))


def outermost(quads: Array) -> Array:
    """Return the indices of those whose centres lie in no larger one, largest first."""
    order = np.argsort(-side_lengths(quads).sum(axis=1))
    inside = np.triu(holds(quads[order], quads[order].mean(axis=1)), 1)
    return np.asarray(order[~inside.any(axis=0)])


def polygon_mask(polygons: Array, size: Size) -> Mask:
    """Fill convex polygons (n, corners, 2). One that crosses the horizon is left out."""
    mask = np.zeros(size[::-1], np.uint8)
    finite = polygons[(np.abs(polygons) < 1e5).all(axis=(1, 2))]
    for polygon in np.round(finite * 16).astype(np.int32):
        cv2.fillConvexPoly(mask, polygon, (1,), shift=4)
    return mask.view(bool)


def connected_to(mask: Mask, seeds: Mask) -> Mask:
    """Return the connected parts of a mask that hold a seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    labels = np.asarray(labels, np.int32)
    return np.asarray((np.bincount(labels[seeds & mask], minlength=count) > 0)[labels])
