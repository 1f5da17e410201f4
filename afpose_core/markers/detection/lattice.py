"""Following a regular pattern of dark squares outwards from one of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry.board import UNIT_SQUARE, homogeneous
from afpose_core.markers.detection.patterns import PATCH, Patterns
from afpose_core.markers.detection.quads import edge_tones, holds, patches, side_lengths, snapped

MAX_SQUARES = 2000
# Squares are sought this many places from a known one, so that a hidden one is stepped over.
REACH, FAR_REACH = 2, 4
NEARBY = np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T - REACH
MIN_SIDE = 4


@dataclass(eq=False)
class Lattice:
    """Unit squares at whole-numbered `places` (n, 2), a `pitch` apart, and their `quads`.

    A `chequered` one has a square at every other place. Each square is placed by its nearest
    neighbours, so neither a wide lens nor curled paper throws the pattern off.
    """

    grey: Array
    pitch: Array
    places: Array
    quads: Array
    chequered: bool = False

    @classmethod
    def from_seed(cls, grey: Array, quad: Array, pitch: Array, *, chequered: bool) -> Lattice:
        return cls(grey, pitch, np.zeros((1, 2), int), quad[None], chequered)

    def in_plane(self, places: Array, shape: Array = UNIT_SQUARE) -> Array:
        return np.asarray(places[:, None] * self.pitch + shape)

    def predicted(self, places: Array, shape: Array = UNIT_SQUARE) -> Array:
        """Return where a shape (corners, 2) lies in the image, at each place."""
        centre, scale = self.quads.mean(axis=(0, 1)), self.quads.std(axis=(0, 1)).mean()
        known, pixels = homogeneous(self.in_plane(self.places)), (self.quads - centre) / scale
        blank = np.zeros_like(known)
        across, down = (
            np.concatenate([*pair, -pixels[..., [axis]] * known], axis=2)
            for axis, pair in enumerate([(known, blank), (blank, known)])
        )
        rows = np.concatenate([across, down], axis=1)
        products = (rows.transpose(0, 2, 1) @ rows).reshape(-1, 81)
        normal = (self._weights(places) @ products).reshape(-1, 9, 9)
        entries = np.linalg.solve(normal[:, :8, :8] + 1e-12 * np.eye(8), -normal[:, :8, 8:])
        matrices = homogeneous(entries[..., 0]).reshape(-1, 3, 3)
        mapped = homogeneous(self.in_plane(places, shape)) @ matrices.transpose(0, 2, 1)
        depths = np.where(mapped[..., 2:] > 1e-3, mapped[..., 2:], np.nan)
        return np.asarray(mapped[..., :2] / depths * scale + centre)

    def grow(self) -> None:
        """Add every square that can be seen nearly whole, nearest first."""
        tried: set[tuple[int, ...]] = set()
        while len(self.places) < MAX_SQUARES:
            places, steps = self._frontier()
            fresh = np.array([(*x, n) not in tried for x, n in zip(places, steps, strict=True)])
            if not fresh.any():
                break
            nearest = steps[fresh].min()
            chosen = places[fresh & (steps == nearest)]
            tried |= {(*place, nearest) for place in chosen}
            self.adopt(chosen)

    def reach(self, centres: Array) -> None:
        """Grow on to squares that are known to be at some pixels (n, 2), across a long gap."""
        if len(centres := centres[~holds(self.quads, centres).any(axis=0)]):
            places, quads = self._in_view(self._around(FAR_REACH))
            if self.adopt(places[holds(quads, centres).any(axis=1)]):
                self.grow()

    def adopt(self, places: Array) -> bool:
        """Add those of some places that show a square, and tell whether any did."""
        places, predicted = self._in_view(places)
        if not len(places):
            return False
        quads = snapped(self.grey, predicted, 0.2)
        ink, paper = edge_tones(self.grey, quads)
        likely = (ink < 0.92 * paper).mean(axis=(1, 2)) > 0.6
        if not likely.any():
            return False
        places, quads = places[likely], snapped(self.grey, quads[likely], 0.1)
        stretch = side_lengths(quads).mean(axis=1) / side_lengths(predicted[likely]).mean(axis=1)
        whole = self.whole(places, quads) & (np.abs(stretch - 1) < 0.15)
        # Across a gap there may be something else that is square, such as a key.
        if not self.chequered and (leaps := whole & ~self._beside(places)).any():
            patterns = Patterns.from_patches(patches(self.grey, quads[leaps], PATCH))
            whole[leaps] = patterns.fit > 0.94
        self.places = np.concatenate([self.places, places[whole]])
        self.quads = np.concatenate([self.quads, quads[whole]])
        if whole.any() and not self.chequered:
            self._correct_pitch()
        return bool(whole.any())

    def whole(self, places: Array, quads: Array, *, strictly: bool = False) -> Mask:
        """Tell which squares show most of each side, unless `strictly` also in glare or shadow."""
        ink, paper = edge_tones(self.grey, quads)
        black, white = self._tones(places)
        contrast = white - black
        clear = (paper - ink > 0.5 * contrast) & (ink < black + 0.3 * contrast)
        faint = (paper - ink > 0.12 * contrast) & (ink < 0.92 * paper)
        shown = (clear.mean(axis=(1, 2)) > 0.7) & (clear.mean(axis=2) > 0.4).all(axis=1)
        return np.asarray(shown if strictly else shown | (faint.mean(axis=2) > 0.8).all(axis=1))

    def partly_seen(self) -> tuple[Array, Array]:
        """Return the places and corners of squares that are partly hidden, or cut off."""
        low, high = self.places.min(axis=0), self.places.max(axis=0)
        places, quads = self._in_view(self._around(1))
        if not len(places):
            return places, quads
        quads = snapped(self.grey, quads, 0.08)
        ink, paper = edge_tones(self.grey, quads)
        black, white = self._tones(places)
        contrast, visible = white - black, np.isfinite(ink + paper).sum(axis=(1, 2))
        edge = (paper - ink > 0.45 * contrast) & (ink < black + 0.3 * contrast)
        edge &= paper > black + 0.6 * contrast
        runs = edge[..., :-2] & edge[..., 1:-1] & edge[..., 2:]
        count, sides = edge.sum(axis=(1, 2)), (runs.sum(axis=2) >= 1).sum(axis=1)
        # One straight edge proves nothing, as the board's own border is one.
        seen = (sides >= 2) & (count >= np.maximum(8, 0.3 * visible))
        seen |= (
            (visible < 24)
            & (count >= np.maximum(4, 0.8 * visible))
            & ((edge.sum(axis=2) > 1).sum(axis=1) > 1)
        )
        seen &= self._beside(places)
        # One scrap of edge does not add a row to a board, where more of that row would show.
        for axis in range(2):
            in_row = places[:, None, axis] == places[:, axis]
            lonely = (in_row @ seen.astype(int) < 2) & (in_row @ (visible > 24).astype(int) > 2)
            beyond = (places[:, axis] < low[axis]) | (places[:, axis] > high[axis])
            seen &= ~(beyond & lonely & (count < 0.6 * visible))
        # A board is a rectangle, full or hollow: less proof is needed where it must have a square.
        inside, hollow = self._shape(
            places, places[seen & (count >= np.maximum(12, 0.4 * visible))]
        )
        seen = (seen | inside & (count >= 4)) & ~(hollow & (len(self.places) > 4))
        seen |= self._flanked(places) & ((paper - ink > 0.2 * contrast).sum(axis=(1, 2)) >= 5)
        return places[seen], quads[seen]

    def _shape(self, places: Array, more: Array) -> tuple[Mask, Mask]:
        """Tell which places are on the board, and which in its hole if it is only a ring."""
        known = np.concatenate([self.places, more])
        low, high = known.min(axis=0), known.max(axis=0)
        inside = ((low <= places) & (places <= high)).all(axis=1)
        taken = {*map(tuple, self.places)}
        full = any({(x + 1, y), (x, y + 1), (x + 1, y + 1)} <= taken for x, y in taken)
        hollow = ((low < places) & (places < high)).all(axis=1) & (not full)
        return inside & ~hollow, hollow

    def _flanked(self, places: Array) -> Mask:
        """Tell which places are gaps in a row of at least three squares."""
        offsets = places[:, None] - self.places
        before, after = (
            ((sign * offsets > 0) & (offsets[..., ::-1] == 0)).sum(axis=1) for sign in (1, -1)
        )
        return np.asarray(((before * after > 0) & (before + after > 2)).any(axis=1))

    def _around(self, reach: int) -> Array:
        """Return the empty places in the known squares' rectangle, and within `reach` of it."""
        low, high = self.places.min(axis=0) - reach, self.places.max(axis=0) + reach
        return self._empty(np.indices(high - low + 1).reshape(2, -1).T + low)[0]

    def _frontier(self) -> tuple[Array, Array]:
        places = np.unique((self.places[:, None] + NEARBY).reshape(-1, 2) @ (1, 1j))
        return self._empty(np.column_stack([places.real, places.imag]).astype(int))

    def _empty(self, places: Array) -> tuple[Array, Array]:
        """Return the places that could still hold a square, and their steps from a known one."""
        steps = np.abs(places[:, None] - self.places).max(axis=2).min(axis=1)
        wanted = (steps > 0) & ((places.sum(axis=1) % 2 == 0) | (not self.chequered))
        return places[wanted], steps[wanted]

    def _beside(self, places: Array) -> Mask:
        return np.asarray((np.abs(places[:, None] - self.places).max(axis=2) == 1).any(axis=1))

    def _in_view(self, places: Array) -> tuple[Array, Array]:
        quads = self.predicted(places)
        inside = (quads.max(axis=1) > 0) & (quads.min(axis=1) < self.grey.shape[::-1])
        sides = side_lengths(quads)
        usable = inside.all(axis=1) & ((sides > MIN_SIDE) & (sides < 1e4)).all(axis=1)
        return places[usable], quads[usable]

    def _weights(self, places: Array) -> Array:
        weights = 1 / (1 + np.square(places[:, None] - self.places).sum(axis=2)) ** 2
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _tones(self, places: Array) -> tuple[Array, Array]:
        """Return the black and white (n, 4, 1) that each side should show. Blur has a direction."""
        tones = (np.median(np.nan_to_num(x), axis=2) for x in edge_tones(self.grey, self.quads))
        black, white = ((self._weights(places) @ x)[..., None] for x in tones)
        return black, np.maximum(white, black + 4)

    def _correct_pitch(self) -> None:
        predicted = self.predicted(self.places)
        ratios = np.median(side_lengths(predicted) / side_lengths(self.quads), axis=0)
        self.pitch = np.maximum(self.pitch * (ratios[:2] + ratios[2:]) / 2, 1.02)
