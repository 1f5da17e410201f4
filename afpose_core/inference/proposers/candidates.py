"""The order in which the rough poses of several meshes are tried, and which of them compete."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.agreement import DepthAgreement
from afpose_core.comparison.frame import DenseFrame
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection
from afpose_core.inference.shape import compared
from afpose_core.matching import RankedPoses

# A pose rests on the pixels whose depth is within this many diameters of its surface.
CONTACT = 0.03
# It is dropped once this share of them is explained.
MAX_EXPLAINED = 0.45
# It is tried while its score exceeds this. Each failure at the same place raises that by a share.
MIN_SCORE, RISE = 0.02, 0.5
# A rival shares this much of the lead's pixels, and has this share of its score.
MIN_OVERLAP, MIN_RIVAL_SCORE = 0.5, 0.1
MAX_RIVALS, MAX_RIVALS_OF_A_MESH = 10, 4


class Candidates:
    def __init__(self, frame: DenseFrame, selection: Selection) -> None:
        self._frame, self._selection, self._marked = frame, selection, 0
        self._explained = np.zeros(frame.finest.depth.shape, bool)
        self._proposals: list[Hypothesis] = []
        self._scores, self._failures = np.empty(0), np.empty(0)
        self._pixels: list[Array] = []

    def add(self, body: Body, poses: RankedPoses, points: Array) -> None:
        """Take a body's poses, and some `points` (n, 3) of its surface about its centre."""
        level = self._frame.finest
        placed = points @ poses.rotations.swapaxes(1, 2) + poses.centres[:, None]
        pixels = level.camera.project(placed)
        columns, rows = np.moveaxis(
            np.where(
                level.camera.contains(pixels, margin=-0.01)[..., None], pixels + 0.5, 0
            ).astype(int),
            2,
            0,
        )
        touches = np.abs(
            level.depth[rows, columns] - placed[..., 2]
        ) < CONTACT * body.diameter + 2 * self._frame.noise(
            float(np.median(placed[..., 2]) if len(poses) else 1)
        )
        self._pixels.append(np.where(touches, rows * level.depth.shape[1] + columns, -1))
        self._proposals += [
            Hypothesis.from_depth_pose(body, x) for x in map(Pose, poses.rotations, poses.centres)
        ]
        self._scores = np.append(self._scores, poses.scores)
        # A pose that is not wanted never leads, but may be a rival.
        is_wanted = self._selection.picking.may_want(body, poses.centres)
        self._failures = np.append(self._failures, np.where(is_wanted, 0, np.inf))

    def explained(self) -> Mask:
        """Return the pixels of the instances that are placed so far."""
        for one in self._selection.placed[self._marked :]:
            if one.body.mesh is not None:
                self._paint(self._explained, compared(self._frame, one.body, one.pose))
        self._marked = len(self._selection.placed)
        return self._explained

    def next_group(self) -> list[Hypothesis]:
        """Return the likeliest pose that is left, and then its rivals."""
        if len(self._pixels) > 1:
            self._pixels = [np.concatenate(self._pixels)]
        is_open = self._shares(self.explained()) < MAX_EXPLAINED
        priorities = is_open * self._scores / (1 + RISE * self._failures)
        if not (priorities > MIN_SCORE).any():
            return []
        lead = self._proposals[first := int(priorities.argmax())]
        covered = np.zeros_like(self._explained)
        self._paint(covered, compared(self._frame, lead.body, lead.pose))
        overlaps = self._shares(covered)
        self._failures += overlaps
        self._failures[first] = np.inf
        near = (
            is_open
            & (overlaps > MIN_OVERLAP)
            & (self._scores > MIN_RIVAL_SCORE * self._scores[first])
        )
        near[first], rivals = False, list[Hypothesis]()
        for index in np.flatnonzero(near)[np.argsort(-self._scores[near])]:
            rival = self._proposals[index]
            if sum(one.body is rival.body for one in rivals) < MAX_RIVALS_OF_A_MESH:
                rivals.append(rival)
        return [lead, *rivals[:MAX_RIVALS]]

    def _shares(self, mask: Mask) -> Array:
        """Return the share of each pose's pixels that lie in a mask."""
        touches = self._pixels[0] >= 0
        return np.asarray(
            (mask.ravel()[self._pixels[0]] & touches).sum(axis=1) / (touches.sum(axis=1) + 1e-9)
        )

    def _paint(self, mask: Mask, agreement: DepthAgreement) -> None:
        drawn = agreement.projection
        scale = self._frame.finest.intrinsics[:2] / drawn.level.intrinsics[:2]
        move = np.column_stack([np.diag(scale), (drawn.corner + 0.5) * scale - 0.5])
        own = agreement.pixels.is_shown.view(np.uint8)
        cv2.warpAffine(
            own,
            move,
            mask.shape[::-1],
            (painted := np.empty(mask.shape, np.uint8)),
            cv2.INTER_NEAREST,
        )
        mask |= painted.view(bool)
