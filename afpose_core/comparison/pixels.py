"""What a frame's depth says of each pixel of a projection."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.projection import Projection, ray_of, window_of

# A pixel's state. SMOOTHED is off the surface in the way that blurred depth would be. NEAR is off
# the surface too, but a reading close by is not, so it neither confirms nor denies.
NOT_MESH, CONFIRMED, SMOOTHED, NEAR, HIDDEN, SEEN_THROUGH, NO_READING, OUT_OF_VIEW = range(8)
# Stereo cameras round off small relief, over up to this many radians either way.
MAX_BLUR = 0.012
# In diameters: they blend a thin part with what is up to this far behind the centre.
MAX_BEHIND = 1.2
# Depth is sharp if a window has this many steps for each pixel of its width and height. Its edges
# may still be this many pixels from where they belong.
MIN_SHARP_STEPS, SHARP_SLACK = 0.7, 2


@dataclass(frozen=True, eq=False)
class PixelAgreement:
    """Images of the projection's window.

    `residuals` tell how far beyond the surface a reading is, along its normal. `on_scenery` marks
    the readings that a large plane explains. `counts` has the number of pixels in each state.
    `nearest` has the nearest reading that is close enough to be meant for each pixel. `flush`
    counts the hidden pixels that lie level with a confirmed one nearby, as no occluder would.
    """

    states: Array
    residuals: Array
    on_scenery: Mask
    counts: Array
    nearest: Array
    is_sharp: bool
    flush: int

    @classmethod
    def from_projection(
        cls, drawn: Projection, scenery: Array, *, tolerance: float, diameter: float
    ) -> PixelAgreement:
        """`scenery` has the coefficients of the frame's large planes."""
        level = drawn.level
        depth = window_of(level.depth, drawn.corner, drawn.depth.shape)
        is_sharp = _sharp_steps(depth, 2 * tolerance) > MIN_SHARP_STEPS * sum(depth.shape)
        side = 2 * max(SHARP_SLACK, round(MAX_BLUR * level.camera.fx) * (not is_sharp)) + 1
        square, blurred = np.ones((side, side), np.uint8), drawn.depth
        nearest = cv2.erode(np.where(depth > 0, depth, np.float32(np.inf)), square)
        farthest = cv2.dilate(depth, square)
        if not is_sharp:
            middle = float(drawn.pose.translation[2])
            behind = farthest.clip(middle - diameter / 2, middle + MAX_BEHIND * diameter)
            blurred = cv2.blur(np.where(drawn.depth > 0, drawn.depth, behind), (side, side))
        mesh, readings = (drawn.depth, blurred, drawn.normals), (depth, nearest, farthest)
        place = drawn.corner, level.intrinsics, level.depth.shape
        states, *rest = _compare(*mesh, *readings, *place, scenery, tolerance)
        flush = _flush(states, depth, side // 2 + 3, tolerance)
        return cls(states, rest[0], rest[1], rest[2], nearest, is_sharp, flush)

    @property
    def covered_share(self) -> float:
        """The share of the pixels that lie behind something else."""
        return float((self.counts[HIDDEN] - self.flush) / self.counts.sum())

    @property
    def is_shown(self) -> Mask:
        """The pixels at which the depth shows the mesh, more or less."""
        return np.asarray((self.states >= CONFIRMED) & (self.states <= NEAR))


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _compare(
    drawn: Array,
    blurred: Array,
    normals: Array,
    depth: Array,
    nearest: Array,
    farthest: Array,
    corner: Array,
    intrinsics: Array,
    frame_shape: tuple[int, int],
    scenery: Array,
    tolerance: float,
) -> tuple[Array, Array, Array, Array]:
    states, residuals = np.zeros(drawn.shape, np.uint8), np.zeros(drawn.shape, np.float32)
    on_scenery, counts = np.zeros(drawn.shape, np.bool_), np.zeros(OUT_OF_VIEW + 1)
    for row in range(len(drawn)):
        for column in range(drawn.shape[1]):
            if not normals[row, column, 2]:
                continue
            u, v = column + corner[0], row + corner[1]
            z, reading = drawn[row, column], depth[row, column]
            if not reading:
                in_view = 0 <= u < frame_shape[1] and 0 <= v < frame_shape[0]
                state = NO_READING if in_view else OUT_OF_VIEW
            else:
                x, y = ray_of(intrinsics, u, v)
                facing = normals[row, column, 0] * x + normals[row, column, 1] * y
                # A steep face cannot excuse any gap.
                facing = max(-facing - normals[row, column, 2], 0.3)
                residuals[row, column] = residual = (reading - z) * facing
                if abs(residual) < tolerance:
                    state = CONFIRMED
                elif np.sign(residual) * (reading - blurred[row, column]) * facing < tolerance:
                    state = SMOOTHED
                elif (nearest[row, column] - z) * facing > tolerance:
                    state = SEEN_THROUGH
                else:
                    state = HIDDEN if (z - farthest[row, column]) * facing > tolerance else NEAR
                reach = min(tolerance, abs(reading - z) + tolerance / 3)
                for plane in range(len(scenery)):
                    inverse = scenery[plane, 0] * x + scenery[plane, 1] * y + scenery[plane, 2]
                    on_scenery[row, column] |= abs(1 - reading * inverse) < reach * inverse
            states[row, column] = state
            counts[state] += 1
    return states, residuals, on_scenery, counts


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _sharp_steps(depth: Array, least: float) -> int:
    """Estimate, from every second row, at how many pixels the depth jumps."""
    count = 0
    for row in range(3, len(depth) - 3, 2):
        for column in range(3, depth.shape[1] - 3):
            for down, right in ((0, 1), (1, 0)):
                before, after = depth[row - down, column - right], depth[row + down, column + right]
                bend = abs(before + after - 2 * depth[row, column])
                if bend > least and min(before, depth[row, column], after) > 0:
                    # A blurred step bends too, but little for its height.
                    first = depth[row - 3 * down, column - 3 * right]
                    last = depth[row + 3 * down, column + 3 * right]
                    if min(first, last) > 0 and 3 * bend > abs(last - first):
                        count += 1
                        break
    return 2 * count


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _flush(states: Array, depth: Array, reach: int, tolerance: float) -> int:
    count = 0
    for row in range(len(states)):
        for column in range(states.shape[1]):
            if states[row, column] != HIDDEN:
                continue
            for down, right in ((0, reach), (reach, 0), (0, -reach), (-reach, 0)):
                r, c = row + down, column + right
                is_inside = 0 <= r < len(states) and 0 <= c < states.shape[1]
                if (
                    is_inside
                    and CONFIRMED <= states[r, c] <= SMOOTHED
                    and abs(depth[r, c] - depth[row, column]) < tolerance
                ):
                    count += 1
                    break
    return count
