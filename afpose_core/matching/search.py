"""The search for one mesh in one frame, from coarse to fine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Pose
from afpose_core.matching.agreement import agreement
from afpose_core.matching.aligning import aligned
from afpose_core.matching.anchors import MAX_ANCHORS, AnchorSites
from afpose_core.matching.batch import PoseBatch
from afpose_core.matching.patches import BLOCK
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.ranking import ranked, unexplained
from afpose_core.matching.scoring import scored
from afpose_core.matching.templates import Templates
from afpose_core.steps import Steps

# This many jobs, of two or three milliseconds each, run between two pauses.
JOBS_PER_STEP = 4
POINTS_PER_JOB = 6400
# The number of the scan's best matches from which the first round's poses are chosen.
CONSIDERED = 8000
# How much a pose is put back for sharing pixels with better ones: between rounds, and at the end.
ROUND_DISCOUNT, FINAL_DISCOUNT = 0.25, 8.0


@dataclass(frozen=True)
class AlignmentRound:
    """How many poses are aligned, on how many points of each kind, and each step's reach."""

    poses: int
    points: int
    reaches: tuple[float, ...]


ROUNDS = (
    AlignmentRound(1500, 32, (0.08, 0.06, 0.04)),
    AlignmentRound(400, 64, (0.06, 0.04, 0.04, 0.03)),
)


@dataclass(frozen=True, eq=False)
class RankedPoses:
    """Centred poses, as `rotations` (n, 3, 3) and `centres` (n, 3), with the likeliest first.

    `scores` (n) are rough probabilities that they are right. They are not in order: a pose comes
    later if better ones explain the same pixels. A pose has the same one of `ids` (n) each time
    that a search returns it.
    """

    rotations: Array
    centres: Array
    scores: Array
    ids: Array

    @classmethod
    def from_batch(cls, found: PoseBatch) -> RankedPoses:
        return cls(found.poses[..., :3], found.poses[..., 3], found.scores, found.ids)

    def __len__(self) -> int:
        return len(self.scores)


class TemplateSearch:
    """The search for one mesh in one frame. The threads of a `pool` share the work.

    It spends a fixed effort on the part of the frame that is not explained, and remembers what it
    has done. So asking again, as that part shrinks, costs little and looks closer.
    `results` has all that each round of alignment has given so far. An `effort` under 1 tries only
    that share of the usual sites and poses.
    """

    def __init__(
        self,
        frame: FramePyramid,
        templates: Templates,
        *,
        pool: Executor | None = None,
        effort: float = 1.0,
    ) -> None:
        self._frame, self._templates, self._pool, self._effort = frame, templates, pool, effort
        self._scanned = np.empty(0, int)
        self._matches = PoseBatch.none()
        self.results = [PoseBatch.none() for _ in ROUNDS]

    def best_poses(self, *, explained: Mask | None = None, count: int = 50) -> Steps[RankedPoses]:
        """Return up to `count` poses that do not rest on `explained` pixels.

        That is a mask of the undistorted image, at any resolution.
        """
        frame, templates = self._frame, self._templates
        mask = None if explained is None else frame.at_finest_level(explained)
        yield from self._scan(mask)
        found = unexplained(frame, templates, self._matches, mask)
        found = found.best(round(CONSIDERED * self._effort))
        for stage, aligning in enumerate(ROUNDS):
            yield
            kept = round(aligning.poses * self._effort)
            found = ranked(frame, templates, found, count=kept, discount=ROUND_DISCOUNT)
            new = found[~np.isin(found.ids, self.results[stage].ids)]
            new = yield from self._align(new.poses, new.ids, stage)
            self.results[stage] = PoseBatch.joined([self.results[stage], new])
            found = unexplained(frame, templates, self.results[stage], mask)
        found = ranked(frame, templates, found, count=count, discount=FINAL_DISCOUNT)
        return RankedPoses.from_batch(found)

    def aligned(self, centred: Sequence[Pose]) -> Steps[RankedPoses]:
        """Align and score poses from elsewhere. They keep their order, which their ids give."""
        poses = np.array([pose.as_matrix()[:3] for pose in centred])
        for stage in range(len(ROUNDS)):
            found = yield from self._align(poses, np.arange(len(poses)), stage)
            poses = found.poses
        return RankedPoses.from_batch(found)

    @cached_property
    def _sites(self) -> AnchorSites:
        return AnchorSites.from_pyramid(self._frame, self._templates.diameter)

    def _scan(self, explained: Mask | None) -> Steps[None]:
        """Try every template at the best sites that are neither explained nor tried yet."""
        best = self._sites.best(explained)[: round(MAX_ANCHORS * self._effort)]
        sites = np.setdiff1d(best, self._scanned)
        self._scanned = np.concatenate([self._scanned, sites])
        yield
        anchors, patches = self._sites.anchors(sites), self._templates.patches
        parts = yield from self._in_jobs(
            lambda part: patches.best_matches(self._frame, anchors[part]), len(anchors), BLOCK
        )
        joined = PoseBatch.joined([self._matches, parts])
        self._matches = PoseBatch(joined.poses, joined.views, joined.scores, np.arange(len(joined)))

    def _align(self, poses: Array, ids: Array, stage: int) -> Steps[PoseBatch]:
        frame, templates, effort = self._frame, self._templates, ROUNDS[stage]

        def job(part: slice) -> PoseBatch:
            moved = aligned(
                frame, templates, poses[part], points=effort.points, reaches=effort.reaches
            )
            views, moved = templates.nearest_views(moved)
            features = agreement(frame, templates, moved, views, points=effort.points)
            return PoseBatch(moved, views, scored(features, stage), ids[part])

        return (yield from self._in_jobs(job, len(poses), POINTS_PER_JOB // effort.points))

    def _in_jobs(
        self, job: Callable[[slice], PoseBatch], total: int, size: int
    ) -> Steps[PoseBatch]:
        """Run a job on each `size` of `total` items, with pauses, and join the results."""
        parts = [slice(start, start + size) for start in range(0, total, size)]
        results = [PoseBatch.none()]
        for first in range(0, len(parts), JOBS_PER_STEP):
            yield
            jobs = parts[first : first + JOBS_PER_STEP]
            results += self._pool.map(job, jobs) if self._pool else map(job, jobs)
        yield
        return PoseBatch.joined(results)
