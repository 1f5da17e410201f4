"""The order in which the rough poses of several meshes are tried, and which of them compete."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.projection import Projection
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection
from afpose_core.inference.shape import compared, surface_points
from afpose_core.matching import RankedPoses

# A pose rests on the pixels whose depth is within this many diameters of its surface.
CONTACT = 0.03
# It is dropped once this share of them is explained.
MAX_EXPLAINED = 0.45
# It is tried while its score exceeds this. Each failure at the same place raises that by a share.
MIN_SCORE, RISE = 0.02, 0.5
# A mesh that is not found at all has its best pose tried last, if that scores more than this.
MIN_LAST_SCORE = 0.005
# A rival shares this much of the lead's pixels, and has this share of its score.
MIN_OVERLAP, MIN_RIVAL_SCORE = 0.5, 0.1
MAX_RIVALS, MAX_RIVALS_OF_A_MESH = 10, 4


class Candidates:
    """Pixels here are those of the frame at half its resolution."""

    def __init__(self, frame: DenseFrame, selection: Selection) -> None:
        self._frame, self._selection, self._marked = frame, selection, 0
        self._level = frame.level(2)
        self._explained = np.zeros(self._level.depth.shape, bool)
        self._poses: list[tuple[Body, Array, Array]] = []
        self._ids: dict[Body, Array] = {}
        self._scores, self._failures = np.empty(0), np.empty(0)
        self._pixels: Array | None = None
        self._given_up: set[Body] = set()

    def add(self, body: Body, poses: RankedPoses) -> None:
        """Take those of a body's poses that are new, and could be tried or be rivals."""
        known, level = self._ids.get(body, np.empty(0, int)), self._level
        is_new = ~np.isin(poses.ids, known) & (poses.scores > MIN_SCORE * MIN_RIVAL_SCORE)
        self._ids[body] = np.concatenate([known, poses.ids[is_new]])
        rotations, centres = poses.rotations[is_new], poses.centres[is_new]
        placed = surface_points(body) @ rotations.swapaxes(1, 2) + centres[:, None]
        places = level.camera.project(placed)
        places[~level.camera.contains(places, margin=-0.01)] = 0
        pixels = (places + 0.5).astype(int) @ (1, level.depth.shape[1])
        noises = np.array([self._frame.noise(float(z)) for z in centres[:, 2]])
        reach = CONTACT * body.diameter + 2 * noises[:, None]
        pixels[~(np.abs(level.depth.ravel()[pixels] - placed[..., 2]) < reach)] = -1
        self._pixels = pixels if self._pixels is None else np.vstack([self._pixels, pixels])
        self._poses += [(body, *pose) for pose in zip(rotations, centres, strict=True)]
        self._scores = np.append(self._scores, poses.scores[is_new])
        # A pose that is not wanted never leads, but may be a rival.
        is_wanted = self._selection.picking.may_want(body, centres)
        self._failures = np.append(self._failures, np.where(is_wanted, 0, np.inf))

    def explained(self) -> Mask:
        """Return the pixels of the instances that are placed so far."""
        for one in self._selection.placed[self._marked :]:
            if one.body.mesh is not None:
                drawn = one.agreement or compared(self._frame, one.body, one.pose)
                self._explained |= self._placed(drawn.pixels.is_shown, drawn.projection)
        self._marked = len(self._selection.placed)
        return self._explained

    def next_group(self) -> list[Hypothesis]:
        """Return the likeliest pose that is left, and then its rivals."""
        is_open = self._shares(self.explained()) < MAX_EXPLAINED
        if (first := self._next(is_open)) is None:
            return []
        lead = self._proposal(first)
        outline = compared(self._frame, lead.body, lead.pose, self._level).projection
        overlaps = self._shares(self._placed(outline.depth > 0, outline))
        self._failures += overlaps
        self._failures[first], is_open[first] = np.inf, False
        is_rival = is_open & (overlaps > MIN_OVERLAP)
        is_rival &= self._scores > MIN_RIVAL_SCORE * self._scores[first]
        rivals: list[Hypothesis] = []
        for index in np.flatnonzero(is_rival)[np.argsort(-self._scores[is_rival])]:
            if sum(one.body is self._poses[index][0] for one in rivals) < MAX_RIVALS_OF_A_MESH:
                rivals.append(self._proposal(index))
        return [lead, *rivals[:MAX_RIVALS]]

    def _next(self, is_open: Mask) -> int | None:
        priorities = is_open * self._scores / (1 + RISE * self._failures)
        if (priorities > MIN_SCORE).any():
            return int(priorities.argmax())
        # A half-hidden part matches its templates poorly, and other meshes fail in its place.
        self._given_up |= {one.body for one in self._selection.placed}
        left = np.flatnonzero((priorities > 0) & (self._scores > MIN_LAST_SCORE))
        for index in left[np.argsort(-self._scores[left])]:
            if (body := self._poses[index][0]) not in self._given_up:
                self._given_up.add(body)
                return int(index)
        return None

    def _proposal(self, index: int) -> Hypothesis:
        body, rotation, centre = self._poses[index]
        return Hypothesis.from_depth_pose(body, Pose(rotation, centre))

    def _shares(self, mask: Mask) -> Array:
        """Return the share of each pose's pixels that lie in a mask."""
        if self._pixels is None:
            return np.empty(0)
        touches = self._pixels >= 0
        inside = mask.ravel()[self._pixels] & touches
        return np.asarray(inside.sum(axis=1) / (touches.sum(axis=1) + 1e-9))

    def _placed(self, mask: Mask, drawn: Projection) -> Mask:
        """Return a mask of a projection's window as one of the whole frame."""
        size = self._level.camera.known_size
        scale = self._level.intrinsics[:2] / drawn.level.intrinsics[:2]
        move = np.column_stack([np.diag(scale), (drawn.corner + 0.5) * scale - 0.5])
        return np.asarray(
            cv2.warpAffine(mask.view(np.uint8), move, size, flags=cv2.INTER_NEAREST) > 0
        )
