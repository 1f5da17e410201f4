"""From a few markers or black squares to the whole board that they are on."""

from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.board import UNIT_SQUARE, grown, transformed
from afpose_core.markers.detection.lattice import Lattice
from afpose_core.markers.detection.quads import (
    around,
    edge_tones,
    holds,
    homographies,
    located,
    sampled,
    snapped,
)
from afpose_core.markers.detection.sheets import Sheet, fit_plane, margin_for, merged

PITCHES = np.arange(1.15, 3.1, 0.2)
STEPS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
OUTWARDS = np.arange(-0.06, 1.7, 0.02)
MIN_CHESS_SQUARES = 3
# A marker's share of its white square, where no marker can be made out.
USUAL_SHARE = 0.75
# From one tag to the next, in sides. Kalibr prints 1.3 by default.
MAX_KALIBR_PITCH = 1.6


def find_sheets(
    grey: Array, markers: Array, solids: Array, *, known: Sheet | None = None
) -> list[Sheet]:
    """Return the boards of some whole markers and chess squares, with what is partly hidden."""
    sheets: list[Sheet] = []
    if known:
        # A labelled board lists only its markers, which may stand in a chessboard.
        listed = known.has(markers)
        sheets = [known, *filter(None, (_charuco(grey, x, markers) for x in markers[listed][:1]))]
    left = markers[~listed] if known else markers
    while len(left := _unexplained(left, sheets)):
        found = _charuco(grey, left[0], markers) or _grid(grey, left[0], markers)
        sheets, left = merged(sheets, found), left[1:]
    while len(solids := _unexplained(solids, sheets)):
        if chessboard := _chessboard(grey, solids[0], USUAL_SHARE):
            sheets = merged(sheets, chessboard)
        solids = solids[1:]
    return sheets


def _unexplained(quads: Array, sheets: list[Sheet]) -> Array:
    for sheet in sheets:
        quads = quads[~sheet.has(quads)]
    return quads


def _charuco(grey: Array, marker: Array, others: Array) -> Sheet | None:
    """Look for black squares just beyond the paper around a marker."""
    gaps = _gaps(grey, marker, 0.9)
    if len(sides := np.flatnonzero(np.isfinite(gaps))) < 2:
        return None
    gap = float(np.nanmedian(gaps))
    around_it = grown(UNIT_SQUARE, gap) + STEPS[:, None] * (1 + 2 * gap)
    # A grid's corner marker above a dark floor has black on two sides too, but markers beside it.
    if holds(located(marker[None], around_it)[0], others.mean(axis=1)).any():
        return None
    beside = around_it[sides - 1]
    solids = located(marker[None], beside)[0]
    boards = (_chessboard(grey, x, 1 / (1 + 2 * gap)) for x in snapped(grey, solids, 0.15))
    return next(filter(None, boards), None) or _close_up(grey, marker, gap, beside)


def _gaps(grey: Array, marker: Array, depth: float) -> Array:
    """Return how far from each side black begins that is at least `depth` deep, or NaN."""
    profiles = sampled(grey, located(marker[None], around(tuple(OUTWARDS))))[0]
    return np.array([_gap(side, depth) for side in profiles])


def _gap(profiles: Array, depth: float) -> float:
    counts = np.isfinite(profiles).sum(axis=0)
    in_view = counts >= len(profiles) / 2
    if not in_view[:8].all():
        return np.nan
    # NaNs sort last. NumPy's own `nanmedian` is far slower.
    middles = np.array([(counts - 1) // 2, counts // 2])
    profile = np.take_along_axis(np.sort(profiles, axis=0), middles, 0).mean(axis=0)[in_view]
    lightest, offsets = np.sort(np.nan_to_num(profiles), axis=0)[-2, in_view], OUTWARDS[in_view]
    peak = int(profile[:20].argmax())
    black, white = min(profile[0], profile[peak:].min()), profile[peak]
    gap = float(offsets[peak + (profile[peak:] < (white + black) / 2).argmax()]) - 0.01
    square = lightest[(gap + depth / 6 < offsets) & (offsets < gap + depth)]
    plain = len(square) and (square < black + 0.4 * (white - black)).all()
    return gap if plain and 0.02 < gap < 0.7 else np.nan


def _close_up(grey: Array, marker: Array, gap: float, solids: Array) -> Sheet | None:
    """Return the squares around a marker, if too few of them are whole to follow."""
    ink, paper = (np.nanmedian(x) for x in edge_tones(grey, marker[None]))
    corners = sampled(grey, located(marker[None], grown(UNIT_SQUARE, 1.5 * gap)))[0]
    diagonals = (2 * UNIT_SQUARE - 1)[corners > ink + 0.7 * (paper - ink)]
    if not len(diagonals):
        return None
    squares = np.vstack([(0, 0), diagonals])[:, None] * (1 + 2 * gap) + UNIT_SQUARE
    plane = homographies(marker[None])[0]
    return Sheet(plane, squares, solids=solids, margin=margin_for(gap, solids=True))


def _chessboard(grey: Array, solid: Array, share: float) -> Sheet | None:
    if not np.isfinite(solid).all():
        return None
    lattice = Lattice.from_seed(grey, solid, np.ones(2), chequered=True)
    if not lattice.whole(lattice.places, lattice.quads)[0]:
        return None
    lattice.grow()
    plane = fit_plane(lattice.in_plane(lattice.places), lattice.quads)
    if len(lattice.places) < MIN_CHESS_SQUARES or plane is None:
        return None
    seen = np.concatenate([lattice.places, lattice.partly_seen()[0]])
    low, high = seen.min(axis=0), seen.max(axis=0)
    low, high = (
        end + sign * _slivers(lattice, low, high, sign) for end, sign in ((low, -1), (high, 1))
    )
    places = np.indices(high - low + 1).reshape(2, -1).T + low
    black = places.sum(axis=1) % 2 == 0
    markers = lattice.predicted(places[~black], grown(UNIT_SQUARE, (share - 1) / 2))
    sheet = Sheet.from_pixels(plane, markers, lattice.predicted(places[black]))
    return replace(sheet, margin=margin_for((1 / share - 1) / 2, solids=True))


def _slivers(lattice: Lattice, low: Array, high: Array, sign: int) -> Array:
    """Tell for each axis whether one more row shows where the image cuts a chessboard off."""
    ink, paper = (np.nanmedian(x) for x in edge_tones(lattice.grey, lattice.quads))
    shown = np.zeros(2, int)
    for axis in range(2):
        places = np.zeros((high[1 - axis] - low[1 - axis] + 1, 2), int)
        places[:, axis] = high[axis] + 1 if sign > 0 else low[axis] - 1
        places[:, 1 - axis] = np.arange(low[1 - axis], high[1 - axis] + 1)
        probes = np.full((3, 2), 0.5 - 0.42 * sign)
        probes[:, 1 - axis] = 0.2, 0.5, 0.8
        tones = sampled(
            lattice.grey, lattice.predicted(places[places.sum(axis=1) % 2 == 0], probes)
        )
        shown[axis] = (tones < (ink + paper) / 2).sum() > 0.7 * np.isfinite(tones).sum()
    return shown


def _grid(grey: Array, marker: Array, others: Array) -> Sheet:
    alone = Sheet(homographies(marker[None])[0], UNIT_SQUARE[None])
    if (pitch := _pitch(grey, marker)) is None:
        # Its neighbours may all be cut off, or partly hidden.
        if np.isnan(gaps := _gaps(grey, marker, 0.08)).all():
            return alone
        pitch = np.full(2, 1 + np.nanmedian(gaps))
    lattice = Lattice.from_seed(grey, marker, pitch, chequered=False)
    lattice.grow()
    lattice.reach(others.mean(axis=1))
    plane = fit_plane(lattice.in_plane(lattice.places), lattice.quads)
    if plane is None:
        return alone
    places, quads = lattice.partly_seen()
    places, quads = np.concatenate([lattice.places, places]), np.concatenate([lattice.quads, quads])
    if len(places) < 2:
        return alone
    sheet = Sheet.from_pixels(plane, quads, _corner_squares(lattice, places))
    gap = float(lattice.pitch.max() - 1)
    return replace(sheet, margin=margin_for(gap, solids=len(sheet.solids) > 0))


def _pitch(grey: Array, marker: Array) -> Array | None:
    """Return the distance to the next square along each of a marker's axes, in sides."""
    candidates = STEPS[:, None] * PITCHES[:, None]
    quads = located(marker[None], candidates.reshape(-1, 1, 2) + UNIT_SQUARE)[0]
    quads = snapped(grey, snapped(grey, quads, 0.2), 0.1)
    lattice = Lattice.from_seed(grey, marker, np.ones(2), chequered=False)
    whole = lattice.whole(np.repeat(STEPS, len(PITCHES), axis=0), quads, strictly=True).reshape(
        4, -1
    )
    if not whole.any():
        return None
    flat = transformed(np.linalg.inv(homographies(marker[None])[0]), quads) - UNIT_SQUARE
    offsets = np.abs(flat.mean(axis=1))
    is_similar = (np.ptp(flat, axis=1).max(axis=1) < 0.2) & (offsets.min(axis=1) < 0.15)
    whole, distances = whole & is_similar.reshape(4, -1), offsets.max(axis=1).reshape(4, -1)
    nearest = np.where(whole & (distances > 1), distances, np.inf).min(axis=1)
    pitch = np.minimum(nearest[:2], nearest[2:])
    if np.isinf(pitch).all():
        return None
    # Where the next square is hidden, the one after it was found.
    return np.asarray(np.where(pitch > 1.7 * pitch.min(), pitch.min(), pitch))


def _corner_squares(lattice: Lattice, places: Array) -> Array:
    """Return the small black squares between the tags' corners, if it is a Kalibr grid."""
    if lattice.pitch.max() > MAX_KALIBR_PITCH:
        return np.zeros((0, 4, 2))
    shape = (UNIT_SQUARE - 1) * (lattice.pitch - 1)
    places = np.unique((places[:, None] + UNIT_SQUARE.astype(int)).reshape(-1, 2), axis=0)
    probes = np.array([shape.mean(axis=0), (shape[:, 0].mean(), 0.5), (0.06, 0.5)])
    tones = sampled(lattice.grey, lattice.predicted(places, probes))
    if not len(tones := tones[np.isfinite(tones).all(axis=1)]):
        return np.zeros((0, 4, 2))
    corner, paper, ink = np.median(tones, axis=0)
    return lattice.predicted(places, shape)[: len(places) * (paper - corner > 0.4 * (paper - ink))]
