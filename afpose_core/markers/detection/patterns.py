"""Telling a marker's pattern of square cells from a letter, a hole or a picture."""

from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
from scipy.special import ndtr

from afpose_core.arrays import Array

PATCH = 36
# Cells across a marker, with its frame. Kalibr's tags have ten.
CELLS = (6, 7, 8, 9, 10)
BLURS = (0.02, 0.04, 0.065)
INSIDE = np.s_[:, 3:-3, 3:-3]


@dataclass(frozen=True, eq=False)
class Patterns:
    """Measures (n,) of patches of `PATCH` pixels.

    `fit` is the correlation with the nearest black and white cells in a black frame. `squareness`
    is 1 if all edges run along the sides, and 0 for a disc. `symmetry` is the correlation with the
    patch rotated by 180°, which codes keep low. `light` is the share of pixels nearer to white.
    """

    fit: Array
    squareness: Array
    symmetry: Array
    light: Array

    @classmethod
    def from_patches(cls, patches: Array) -> "Patterns":
        tones = toned(patches)
        inner = tones[INSIDE]
        fits = [cell_fit(tones, np.pad(cells(tones, n)[:, 1:-1, 1:-1], _FRAME)) for n in CELLS]
        down, across = np.gradient(tones[:, 4:-4, 4:-4], axis=(1, 2))
        doubled = np.square(across + 1j * down)
        strength = np.abs(doubled) + 1e-9
        squareness = ((doubled**2).real / strength).sum(axis=(1, 2)) / strength.sum(axis=(1, 2))
        symmetry = correlations(inner, inner[:, ::-1, ::-1])
        return cls(np.max(fits, axis=0), squareness, symmetry, (tones > 0.5).mean(axis=(1, 2)))


_FRAME = ((0, 0), (1, 1), (1, 1))


def toned(patches: Array) -> Array:
    """Scale each patch so that its ink is 0 and its lightest cells are 1."""
    values = np.sort(np.nan_to_num(patches[INSIDE]).reshape(len(patches), (PATCH - 6) ** 2), axis=1)
    low, high = (values[:, round(share * values.shape[1]), None, None] for share in (0.1, 0.95))
    return np.asarray((np.nan_to_num(patches) - low) / np.maximum(high - low, 1))


def cells(tones: Array, count: int) -> Array:
    """Read `count` × `count` cells, as true where white."""
    middles = np.abs((np.arange(PATCH) + 0.5) / PATCH * count - np.arange(count)[:, None] - 0.5)
    weights = np.maximum(0.45 - middles, 0).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(weights @ tones @ weights.T > 0.5)


def cell_fit(tones: Array, white: Array) -> Array:
    """Return how well each patch correlates with its cells on white paper, at the best blur."""
    ink = (~white).astype(np.float32)
    weights = (_blur_weights(white.shape[1], blur) for blur in BLURS)
    return np.asarray(
        np.max([correlations(tones[INSIDE], -(s @ ink @ s.T)[INSIDE]) for s in weights], axis=0)
    )


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def correlations(first: Array, second: Array) -> Array:
    """Return Pearson's correlation of each pair of patches, or zero where either is flat."""
    found = np.empty(len(first))
    for index in range(len(first)):
        means, both, own, others = (first[index].mean(), second[index].mean()), 0.0, 0.0, 0.0
        for y, x in np.ndindex(first.shape[1:]):
            one, other = first[index, y, x] - means[0], second[index, y, x] - means[1]
            both, own, others = both + one * other, own + one**2, others + other**2
        found[index] = both / (np.sqrt(own * others) + 1e-6)
    return found


@cache
def _blur_weights(count: int, blur: float) -> Array:
    """Return each cell's share of each pixel along one axis, as (PATCH, count)."""
    offsets = (np.arange(PATCH)[:, None] + 0.5) / PATCH - np.arange(count + 1) / count
    return np.asarray(-np.diff(ndtr(offsets / blur), axis=1), np.float32)
