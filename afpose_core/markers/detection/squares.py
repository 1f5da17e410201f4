"""Finding whole markers of any dictionary."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.geometry.board import UNIT_SQUARE, grown
from afpose_core.markers.detection.codes import DecodedMarker, read_codes
from afpose_core.markers.detection.outlines import OutlineSearch, dark_squares
from afpose_core.markers.detection.patterns import INSIDE, PATCH, Patterns
from afpose_core.markers.detection.quads import (
    as_grey,
    edge_tones,
    located,
    outermost,
    patches,
    sampled,
    side_lengths,
)

SEARCHES = (
    OutlineSearch(1, 0.8, (15, 15, 1)),
    OutlineSearch(2, 1.0, (21, 21, 1), thinned=True),
    OutlineSearch(0.5, 0.5, (13, 13, 1)),
)
MIN_SIDE = 6
# A code is certainly a marker's if random cells decode as well with at most this probability.
MAX_CERTAIN_CHANCE = 1e-6
# Squares of a similar size within this many sides of each other are judged together.
NEIGHBOUR_REACH = 4.0


def find_squares(image: Image) -> Array:
    """Return the corners (n, 4, 2) of the markers that are wholly in view, clockwise."""
    grey = as_grey(image)
    return markers_among(grey, find_dark_squares(grey))


def find_dark_squares(grey: Array) -> Array:
    return dark_squares(grey, np.concatenate([search.outlines(grey) for search in SEARCHES]))


def markers_among(grey: Array, quads: Array) -> Array:
    """Keep the markers, largest first.

    One key of a keyboard can pass for a marker, but most of its neighbours cannot.
    """
    quads = quads[side_lengths(quads).min(axis=1, initial=np.inf) >= MIN_SIDE]
    pictures = patches(grey, quads, PATCH)
    lightest = lightest_tones(grey, quads, pictures)
    patterned = (lightest > 0.4) & (lightest < 1.8)
    if not patterned.any():
        return np.zeros((0, 4, 2))
    quads, pictures, lightest = quads[patterned], pictures[patterned], lightest[patterned]
    patterns, sides, centres = (
        Patterns.from_patches(pictures),
        side_lengths(quads),
        quads.mean(axis=1),
    )
    cellular = (patterns.fit > 0.98) & (patterns.squareness > 0.45) & (patterns.light > 0.1)
    cellular &= (sides.min(axis=1) > 14) & (patterns.symmetry < 0.95)
    # Decoding takes time, so it is left out where plain cells have nothing more to prove.
    unsure = np.flatnonzero(~cellular | (cellular.mean() < 0.5))
    codes: list[DecodedMarker | None] = [None] * len(quads)
    for index, one in zip(unsure, read_codes(pictures[unsure]), strict=True):
        codes[index] = None if one is None or one.is_unreliable else one
    chances = np.array([one.chance if one else 1 for one in codes])
    sizes = sides.mean(axis=1)
    neighbours = (
        np.linalg.norm(centres[:, None] - centres, axis=2) < NEIGHBOUR_REACH * sizes[:, None]
    )
    neighbours &= np.abs(np.log(sizes[:, None] / sizes)) < 0.45
    convincing = cellular | _coded(patterns, chances, sides.min(axis=1))
    accepted = convincing & (neighbours @ convincing.astype(int) >= 0.5 * neighbours.sum(axis=1))
    accepted |= (chances < MAX_CERTAIN_CHANCE) | _of_one_dictionary(codes, neighbours)
    accepted |= _blurred_board(
        patterns, lightest, _has_corner_squares(grey, quads), neighbours, quads
    )
    return np.asarray(quads[accepted][outermost(quads[accepted])])


def _coded(patterns: Patterns, chances: Array, sides: Array) -> Mask:
    """Judge codes on their own. The likelier one is to be chance, the crisper it must be."""
    needed = np.select([chances < 2e-4, chances < 0.005, chances < 1], [0.88, 0.95, 0.975], 2)
    # A wide lens bends a large marker's cells, but leaves their corners square.
    needed[(chances < 1) & (sides > 60) & (patterns.squareness > 0.45)] = 0.88
    return np.asarray((patterns.fit > needed) & (sides > 10) & (patterns.symmetry < 0.9))


def _blurred_board(
    patterns: Patterns, lightest: Array, cornered: Mask, neighbours: Mask, quads: Array
) -> Mask:
    """Mark squares that are too blurred to read, but together are unlike any set of letters."""
    distinct = np.isin(np.arange(len(quads)), outermost(quads))
    neighbours = neighbours & distinct
    fitting = patterns.fit > 0.88
    signs = (
        fitting & (patterns.symmetry < 0.35) & (patterns.light > 0.25) & (lightest > 0.65),
        (patterns.fit > np.where(patterns.squareness > 0.55, 0.93, 0.96))
        & (patterns.squareness > 0.3)
        & (lightest > 0.9),
        fitting & cornered,
    )
    counts = (np.where(sign, neighbours @ sign.astype(int), 0) for sign in signs)
    return np.asarray(np.max([*counts], axis=0) >= np.maximum(3, 0.65 * neighbours.sum(axis=1)))


def _has_corner_squares(grey: Array, quads: Array) -> Mask:
    """Tell which squares have black just beyond their corners, as on a Kalibr grid."""
    ink, paper = (np.median(np.nan_to_num(x), axis=(1, 2)) for x in edge_tones(grey, quads))
    beyond = sampled(grey, located(quads, grown(UNIT_SQUARE, 0.14)))
    return np.asarray((beyond < (ink + 0.7 * (paper - ink))[:, None]).all(axis=1))


def lightest_tones(grey: Array, quads: Array, pictures: Array) -> Array:
    """Return how light each square gets inside, where its edge is 0 and the paper is 1."""
    if not len(quads):
        return np.zeros(0)
    ink, paper = (np.median(np.nan_to_num(x), axis=(1, 2)) for x in edge_tones(grey, quads))
    lightest = np.quantile(np.nan_to_num(pictures[INSIDE]), 0.95, axis=(1, 2))
    return np.asarray((lightest - ink) / np.maximum(paper - ink, 1))


def _of_one_dictionary(codes: Sequence[DecodedMarker | None], neighbours: Mask) -> Mask:
    """Mark squares that read as different codes of one dictionary too often for chance."""
    families = defaultdict(list)
    for index, one in enumerate(codes):
        if one and one.fit > 0.85:
            # The dictionaries of one size are parts of the largest.
            families[one.dictionary.rstrip("0125")].append((index, one))
    accepted = np.zeros(len(codes), bool)
    for members in families.values():
        for index, _ in members:
            chances = {one.id: one.chance for other, one in members if neighbours[index, other]}
            enough = len(chances) >= max(2, 0.4 * neighbours[index].sum())
            accepted[index] = enough and np.prod([*chances.values()]) < 1e-4
    return accepted
