"""Finding dark squares as blobs, for images in which their outlines cannot be traced.

Blur joins squares that touch at their corners, and rounds the corners off. The darkest part of each
square is still a blob of its own, and its moments give the square's size, shear and rotation.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array, Mask
from afpose_core.geometry.board import UNIT_SQUARE
from afpose_core.markers.detection.finding import STEPS
from afpose_core.markers.detection.quads import (
    edge_tones,
    holds,
    located,
    patches,
    side_lengths,
    snapped,
)

# Each image of the pyramid is thresholded at these fractions of the way from ink to paper.
THRESHOLDS = (0.15, 0.3, 0.45, 0.6)
PYRAMID_LEVELS = 3
# The nearest ink and paper are the darkest and lightest pixels in a window this wide.
WINDOW_PIXELS = 21
# Paper is lighter than ink by at least this many grey levels, and by at least this factor.
MIN_CONTRAST, MIN_CONTRAST_RATIO = 7, 1.3
MIN_AREA, MAX_AREA = 20, 20_000
# A blob's area as a fraction of its convex hull's.
MIN_SOLIDITY = 0.7
MAX_ASPECT_RATIO = 4
# A narrower marker has no room for a pattern, in pixels.
MIN_MARKER_SIDE = 8
# Where a marker's neighbour is looked for, in sides from centre to centre.
PITCHES = (1.25, 1.4)
# Each square is compared with this many of the nearest others.
NEAREST = 16


@dataclass(frozen=True, eq=False)
class Blobs:
    """Dark squares (n, 4, 2), and the grey levels (n,) just inside and outside their edges.

    One is `plain` if it is dark throughout, and `framed` if it is light within a dark border.
    """

    quads: Array
    ink: Array
    paper: Array
    plain: Mask
    framed: Mask

    @classmethod
    def from_grey(cls, grey: Array) -> Blobs:
        sharp = sharpened(grey)
        quads = np.concatenate([_quads(grey, PYRAMID_LEVELS), _quads(sharp, 1)])
        blobs = cls._among(sharp, snapped(sharp, quads, 0.1))
        # A marker that something dark touches is no blob of its own, so look beside the others.
        beside = _beside(sharp, blobs.quads[blobs.framed])
        return cls._among(sharp, np.concatenate([blobs.quads, beside]))

    @classmethod
    def _among(cls, grey: Array, quads: Array) -> Blobs:
        if not len(quads):
            return cls(quads, np.zeros(0), np.zeros(0), np.zeros(0, bool), np.zeros(0, bool))
        inside, outside = (np.nan_to_num(x) for x in edge_tones(grey, quads))
        ink, paper = (np.median(x, axis=(1, 2)) for x in (inside, outside))
        steps = outside - inside
        shown = (steps > 0.4 * (paper - ink)[:, None, None]).mean(axis=2)
        dark = (shown.mean(axis=1) > 0.75) & (shown > 0.3).all(axis=1) & (ink < 0.85 * paper - 2)
        # Of the copies of one square, keep the one that lies best on its edges.
        kept = np.flatnonzero(dark)[np.argsort(-steps[dark].mean(axis=(1, 2)))]
        kept = kept[_first_copies(quads[kept])]
        quads, ink, paper = quads[kept], ink[kept], paper[kept]
        pictures = np.nan_to_num(patches(grey, quads, 12))
        centre, border = np.zeros((2, 12, 12), bool)
        border[1:-1, 1:-1], border[2:-2, 2:-2], centre[3:-3, 3:-3] = True, False, True
        # How light each part gets, where the square's ink is 0 and its paper is 1.
        centre_tone, border_tone = (
            (np.sort(pictures[:, part])[:, -4] - ink) / (paper - ink) for part in (centre, border)
        )
        framed = (centre_tone > 0.5) & (border_tone < 0.5)
        framed &= side_lengths(quads).min(axis=1) > MIN_MARKER_SIDE
        return cls(quads, ink, paper, centre_tone < 0.35, framed)


def sharpened(grey: Array) -> Array:
    """Bring back the thin lines of paper between small markers, without the pixel noise."""
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.6))
    return cv2.addWeighted(fine, 2.5, coarse, -1.5, 0)


def nearest_pairs(centres: Array) -> Array:
    """Return index pairs (m, 2) that join each point to its nearest neighbours."""
    if len(centres) < 2:
        return np.zeros((0, 2), int)
    nearest = KDTree(centres).query(centres, min(NEAREST, len(centres)))[1]
    pairs = np.column_stack([np.indices(nearest.shape)[0].ravel(), nearest.ravel()])
    return np.asarray(pairs[pairs[:, 0] != pairs[:, 1]])


def _quads(grey: Array, octaves: int) -> Array:
    """Return a quadrilateral (n, 4, 2), clockwise, around each compact dark blob.

    One square is usually returned several times, from different thresholds.
    """
    found, level = [np.zeros((0, 4, 2))], cv2.GaussianBlur(grey, (3, 3), 0.6)
    for octave in range(octaves):
        found += [_parallelograms(mask) * 2**octave for mask in _dark_masks(level)]
        level = cv2.pyrDown(level)
    quads = np.concatenate(found)
    sides = side_lengths(quads)
    quads = quads[sides.max(axis=1) < MAX_ASPECT_RATIO * sides.min(axis=1)]
    return snapped(grey, quads, 0.2)


def _dark_masks(grey: Array) -> list[Array]:
    window = np.ones((WINDOW_PIXELS, WINDOW_PIXELS), np.uint8)
    ink, paper = cv2.erode(grey, window), cv2.dilate(grey, window)
    printed = (paper - ink > MIN_CONTRAST) & (ink < paper / np.float32(MIN_CONTRAST_RATIO))
    return [
        ((grey < cv2.addWeighted(ink, 1 - share, paper, share, 0)) & printed).view(np.uint8)
        for share in THRESHOLDS
    ]


def _parallelograms(mask: Array) -> Array:
    """Return the parallelograms that have the same moments as a mask's convex blobs."""
    hulls, moments = [], []
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        # The outline of a hole runs the other way round, so its area has the other sign.
        if MIN_AREA < (area := -cv2.contourArea(contour, oriented=True)) < MAX_AREA:
            one = cv2.moments(hull := cv2.convexHull(contour))
            if area > MIN_SOLIDITY * one["m00"]:
                hulls.append(hull[:, 0])
                names = "m10", "m01", "mu20", "mu11", "mu11", "mu02"
                moments.append([one[name] / one["m00"] for name in names])
    if not hulls:
        return np.zeros((0, 4, 2))
    centres, covariances = np.hsplit(np.array(moments), [2])
    axes = np.linalg.cholesky(covariances.reshape(-1, 2, 2))
    # Whitening turns a parallelogram into a square. Its corners are its farthest points, and the
    # fourth powers of all four, as complex numbers, point the same way.
    owners = np.repeat(np.arange(len(hulls)), [len(hull) for hull in hulls])
    offsets = np.concatenate(hulls) - centres[owners]
    points = (np.linalg.inv(axes)[owners] @ offsets[..., None])[..., 0] @ (1, 1j)
    powers = np.zeros(len(hulls), complex)
    np.add.at(powers, owners, points**4 * np.abs(points) ** 8)
    rotations = np.exp(1j * np.angle(-powers) / 4)
    # A square whose variance is 1 has a side of sqrt(12).
    corners = rotations[:, None] * ((UNIT_SQUARE - 0.5) @ (1, 1j)) * 12**0.5
    whitened = np.stack([corners.real, corners.imag], axis=2)
    return np.asarray(centres[:, None] + whitened @ axes.transpose(0, 2, 1))


def _beside(grey: Array, quads: Array) -> Array:
    """Return the places for a neighbour of each square where none of the others lies."""
    steps = STEPS[:, None] * np.array(PITCHES)[:, None]
    places = located(quads, steps.reshape(-1, 1, 2) + UNIT_SQUARE).reshape(-1, 4, 2)
    places = places[np.isfinite(places).all(axis=(1, 2))]
    return snapped(grey, places[~holds(quads, places.mean(axis=1)).any(axis=0)], 0.15)


def _first_copies(quads: Array) -> Mask:
    """Tell which quadrilaterals have no earlier one of about the same position and size."""
    centres, sides = quads.mean(axis=1), side_lengths(quads).mean(axis=1)
    pairs = nearest_pairs(centres)
    own, other = pairs.T
    same = np.linalg.norm(centres[own] - centres[other], axis=1) < 0.3 * sides[own]
    same &= np.abs(np.log(sides[own] / sides[other])) < 0.3
    return ~np.isin(np.arange(len(quads)), pairs[same].max(axis=1))
