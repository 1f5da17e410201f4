"""The exhaustive stage: every template, in every roll, against the patch around each anchor.

A patch is the frame resampled on a grid that faces the camera at an anchor, and whose cells are a
fixed share of the object's diameter. That takes distance and perspective out of the comparison, so
a template's point is the same cell in every patch. Patches hold bytes, and lie side by side in
memory, so that one SIMD instruction compares a point with dozens of anchors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.matching.anchors import Anchors
from afpose_core.matching.batch import PoseBatch
from afpose_core.matching.edges import DIRECTIONS
from afpose_core.matching.pyramid import FramePyramid

# In diameters: a cell's side, and one unit of height. A patch reaches RADIUS cells from its anchor.
CELL, HEIGHT_UNIT, RADIUS = 0.04, 0.008, 17
ROLLS, POINTS = 32, 32
# This many anchors are compared at once. Each keeps its best match among each of GROUPS templates.
BLOCK, GROUPS = 128, 4
# A template is tried where its anchor's normal is within this angle of the frame's.
NORMAL_TOLERANCE = np.radians(22)
# A height may be off by this many diameters, and more with distance from the anchor, as the true
# view lies between two templates.
HEIGHT_TOLERANCE, TILT_TOLERANCE = 0.035, 0.12
SURFACE_FLOOR, OUTLINE_FLOOR = 48, 8
MAX_SCORE = (4 * POINTS - SURFACE_FLOOR) * (3 * POINTS + OUTLINE_FLOOR)
CACHE_LINE = 64

_SQUARE = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1)[::-1]
_IN_DISC = np.hypot(*_SQUARE) <= RADIUS + 0.25
CELLS = np.ascontiguousarray(_SQUARE.T[_IN_DISC], np.float32)
_CELL_AT = (_IN_DISC.cumsum() - 1).astype(np.uint16)
_ROLLED = rotation_from_axis_angle(np.outer(np.arange(ROLLS), (0, 0, 2 * np.pi / ROLLS)))


@dataclass(frozen=True, eq=False)
class PatchTemplates:
    """A row for each view, anchor in that view, and roll.

    `poses` (n, 3, 4) are the object's in an anchor's frame, and `normals` (n, 3) the anchor's.
    `cells` (n, 2, POINTS) holds the surface points and the outline points. `heights` (n, POINTS)
    and `tolerances` belong to the former, and `directions` to the latter.
    """

    diameter: float
    views: Array
    groups: Array
    poses: Array
    normals: Array
    cells: Array
    heights: Array
    tolerances: Array
    directions: Array

    @classmethod
    def from_views(
        cls,
        rotations: Array,
        surface: Array,
        outline: Array,
        anchors: Array,
        diameter: float,
        distance: float,
    ) -> PatchTemplates:
        """Points (views, n, 6) are about the centre, along the axes of a camera at `distance`."""
        views = np.arange(len(anchors)).repeat(anchors.shape[1])
        anchors = anchors.reshape(-1, 6)
        places, kept = [], []
        for points in (surface[views], outline[views]):
            scale = (distance + anchors[:, None, 2]) / (distance + points[..., 2])
            place = (points[..., 0] + 1j * points[..., 1]) * scale
            place = (place - (anchors[:, :1] + 1j * anchors[:, 1:2])) / (CELL * diameter)
            # Take the first points that are in the patch, and repeat them if they are too few.
            outside = np.abs(place) > RADIUS - 0.5
            ranks = np.arange(POINTS) % np.maximum((~outside).sum(axis=1, keepdims=True), 1)
            first = np.take_along_axis(np.argsort(outside, axis=1, kind="stable"), ranks, axis=1)
            places.append(np.take_along_axis(place * ~outside, first, axis=1))
            kept.append(np.take_along_axis(points, first[..., None], axis=1))
        heights = 128.5 + (kept[0][..., 2] - anchors[:, 2:3]) / (HEIGHT_UNIT * diameter)
        slopes = np.hypot(kept[0][..., 3], kept[0][..., 4]) / np.maximum(-kept[0][..., 5], 0.3)
        tolerances = HEIGHT_TOLERANCE + CELL * (TILT_TOLERANCE * np.abs(places[0]) + 0.5 * slopes)
        tolerances = np.rint(tolerances / HEIGHT_UNIT)
        directions = np.arctan2(kept[1][..., 4], kept[1][..., 3]) * DIRECTIONS / (2 * np.pi)

        # An anchor's frame is rolled so that its normal leans towards x: no other roll can match.
        normals = np.einsum("rij,tj->tri", _ROLLED, anchors[:, 3:])
        aside = np.hypot(normals[..., 1], np.minimum(normals[..., 0], 0))
        rows, rolls = np.nonzero(aside < np.sin(NORMAL_TOLERANCE))
        spins = np.exp(2j * np.pi * rolls / ROLLS).astype(np.complex64)
        rolled = np.stack(places, axis=1).astype(np.complex64)[rows] * spins[:, None, None]
        x, y = ((part + (RADIUS + 0.5)).astype(np.int16) for part in (rolled.real, rolled.imag))
        directions = directions[rows] + (rolls * DIRECTIONS / ROLLS + DIRECTIONS + 0.5)[:, None]
        poses = _ROLLED[rolls] @ np.dstack([rotations[views], -anchors[:, :3]])[rows]
        # Grouping by the side that is seen keeps a flipped pose from displacing the right one.
        sides = (rotations[:, 2, :2] > 0) @ (1, 2)
        return cls(
            diameter,
            views[rows],
            sides[views[rows]],
            poses.astype(np.float32),
            normals[rows, rolls].astype(np.float32),
            _CELL_AT[y * (2 * RADIUS + 1) + x],
            heights.clip(2 * tolerances, 254 - 2 * tolerances).astype(np.uint8)[rows],
            tolerances.astype(np.uint8)[rows],
            directions.astype(np.uint8) % DIRECTIONS,
        )

    def best_matches(self, frame: FramePyramid, anchors: Anchors) -> PoseBatch:
        """Return the best match of each group at up to BLOCK anchors, with scores up to one."""
        slant, spread = anchors.slants.mean(), anchors.slants.std()
        cosines = self.normals[:, 0] * np.sin(slant) - self.normals[:, 2] * np.cos(slant)
        tried = np.flatnonzero(cosines > np.cos(NORMAL_TOLERANCE + spread))
        placing = anchors.points, anchors.frames, anchors.rolls, anchors.levels
        patches = _aligned_bytes(4, len(CELLS), BLOCK)
        _sample(frame.levels, frame.filled, frame.bits, *placing, CELLS, self.diameter, patches)
        own = self.groups, self.cells, self.heights, self.tolerances, self.directions
        rows, scores = (one[:, : len(anchors)] for one in _compare(patches, tried, *own))
        groups, at = np.nonzero(scores > 0)
        rows, scores = rows[groups, at], scores[groups, at] / MAX_SCORE
        poses = anchors.frames[at] @ self.poses[rows]
        poses[..., 3] += anchors.points[at]
        return PoseBatch(poses, self.views[rows], scores, at)


def _aligned_bytes(*shape: int) -> Array:
    """Return an empty array that starts on a cache line, which saves a third of the scan's time."""
    memory = np.empty(math.prod(shape) + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][: math.prod(shape)].reshape(shape)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _sample(
    levels: Array,
    depth: Array,
    bits: Array,
    points: Array,
    frames: Array,
    rolls: Array,
    level_of: Array,
    cells: Array,
    diameter: float,
    patches: Array,
) -> None:
    """Fill in `patches` (4, cells, BLOCK): heights, and three bytes of the edges' direction bits.

    Two bytes are for depth. The image's edges point both ways, so one byte holds them.
    """
    f32, u32, count = np.float32, np.uint32, len(cells)
    words = np.zeros((BLOCK, count), u32)
    pixels, scales = np.empty(count, u32), np.empty(count, f32)
    for anchor in range(len(points)):
        level, side = level_of[anchor], CELL * diameter
        fx, fy = f32(levels[level, 0]), f32(levels[level, 1])
        cx, cy = f32(levels[level, 2] + 0.5), f32(levels[level, 3] + 0.5)
        width, height, start = f32(levels[level, 4]), f32(levels[level, 5]), u32(levels[level, 6])
        x, y, z = f32(points[anchor, 0]), f32(points[anchor, 1]), f32(points[anchor, 2])
        xu, xv = f32(side * frames[anchor, 0, 0]), f32(side * frames[anchor, 0, 1])
        yu, yv = f32(side * frames[anchor, 1, 0]), f32(side * frames[anchor, 1, 1])
        zu, zv = f32(side * frames[anchor, 2, 0]), f32(side * frames[anchor, 2, 1])
        reach = f32(np.sqrt(x * x + y * y + z * z) / (HEIGHT_UNIT * diameter))
        for cell in range(count):
            u, v = cells[cell, 0], cells[cell, 1]
            inverse = f32(1) / max(z + zu * u + zv * v, f32(1e-6))
            column = (x + xu * u + xv * v) * inverse * fx + cx
            row = (y + yu * u + yv * v) * inverse * fy + cy
            inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            pixel = np.int32(row) * np.int32(width) + np.int32(column)
            # Outside the image, a height of zero reads as hidden, and the first pixel has no edge.
            pixels[cell] = start + pixel if inside else 0
            scales[cell] = inverse * reach if inside else f32(0)
        roll, offset = u32(rolls[anchor]), f32(128.5) - reach
        for cell in range(count):
            near = bits[pixels[cell]]
            rise = min(max(depth[pixels[cell]] * scales[cell] + offset, f32(0)), f32(255))
            in_depth = u32(u32((near & u32(0xFFFF)) * u32(0x10001)) >> roll) & u32(0xFFFF)
            in_image = u32(near >> u32(16 + (roll & u32(7)))) & u32(0xFF)
            words[anchor, cell] = (
                np.int32(rise) | u32(in_depth << u32(8)) | u32(in_image << u32(24))
            )
    for cell in range(count):
        for anchor in range(BLOCK):
            word = words[anchor, cell]
            patches[0, cell, anchor], patches[1, cell, anchor] = word, word >> u32(8)
            patches[2, cell, anchor], patches[3, cell, anchor] = word >> u32(16), word >> u32(24)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _compare(
    patches: Array,
    tried: Array,
    groups: Array,
    cells: Array,
    heights: Array,
    tolerances: Array,
    directions: Array,
) -> tuple[Array, Array]:
    """Return each group's best row at each anchor, and its score, as (GROUPS, BLOCK).

    A surface point earns 4 if the depth is close, 3 if it is within tolerance, 2 if the point is
    hidden, and 0 if the camera sees through it. An outline point earns 2 for an edge of its
    direction in depth or in the image, and 3 for both. Casts keep the loops in bytes, for SIMD.
    """
    u8 = np.uint8
    rows, scores = np.zeros((GROUPS, BLOCK), np.int32), np.zeros((GROUPS, BLOCK), np.int32)
    surface, outline = np.zeros(BLOCK, u8), np.zeros(BLOCK, u8)
    for row in tried:
        for anchor in range(BLOCK):
            surface[anchor] = outline[anchor] = 0
        for point in range(POINTS):
            cell, height, wide = cells[row, 0, point], heights[row, point], tolerances[row, point]
            close = u8(wide >> 1)
            low, span = u8(height - wide), u8(2 * wide)
            close_low, close_span, behind = u8(height - close), u8(2 * close), u8(height + wide)
            for anchor in range(BLOCK):
                seen = patches[0, cell, anchor]
                earned = u8(u8(seen - low) <= span) + u8(u8(seen - close_low) <= close_span)
                surface[anchor] += u8(earned + (u8(2) if seen <= behind else u8(0)))
        for point in range(POINTS):
            rim, direction = cells[row, 1, point], directions[row, point]
            plane, bit = np.uint64(1 + (direction >> 3)), u8(1 << (direction & 7))
            for anchor in range(BLOCK):
                in_depth = u8(patches[plane, rim, anchor] & bit) != 0
                in_image = u8(patches[3, rim, anchor] & bit) != 0
                outline[anchor] += u8(u8(in_depth) + u8(in_image) + u8(in_depth | in_image))
        group = np.uint64(groups[row])
        for anchor in range(BLOCK):
            # A clear outline counts for something, even around a surface that is not the mesh's.
            on_surface = max(np.int32(surface[anchor]) - SURFACE_FLOOR, outline[anchor] >> 1)
            score = np.int32(on_surface * (outline[anchor] + OUTLINE_FLOOR))
            rows[group, anchor] = (
                np.int32(row) if score > scores[group, anchor] else rows[group, anchor]
            )
            scores[group, anchor] = max(score, scores[group, anchor])
    return rows, scores
