"""The search for one mesh in one frame, from coarse to fine."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Pose
from afpose_core.matching.aligning import aligned, scored
from afpose_core.matching.anchors import Anchors
from afpose_core.matching.patches import BLOCK
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.ranking import ranked
from afpose_core.matching.templates import Templates
from afpose_core.steps import Steps

# This many jobs, of one or two milliseconds each, run between two pauses.
JOBS_PER_STEP = 4
CONSIDERED = 8000
# Each round of alignment: how many poses enter it, how many points of the surface and of the
# outline it uses, and how many diameters away each of its steps looks for them.
ROUNDS = (
    (2000, 32, np.array([0.08, 0.06, 0.04, 0.04])),
    (600, 64, np.array([0.06, 0.04, 0.04, 0.03, 0.04])),
)
POINTS_PER_JOB = 6000
# How much a pose is put back for sharing pixels with better ones: between rounds, and at the end.
ROUND_DISCOUNT, FINAL_DISCOUNT = 0.25, 1.0


@dataclass(frozen=True, eq=False)
class RankedPoses:
    """Centred poses, as `rotations` (n, 3, 3) and `centres` (n, 3), with the likeliest first.

    `scores` (n) tell from 0 to 1 how well the frame agrees with each. They are not in order: a
    pose comes later if better ones explain the same pixels. A pose has the same one of `ids` (n)
    each time that a search returns it.
    """

    rotations: Array
    centres: Array
    scores: Array
    ids: Array

    def __len__(self) -> int:
        return len(self.scores)


class TemplateSearch:
    """The search for one mesh in one frame. Threads of a `pool` share the work."""

    def __init__(
        self, frame: FramePyramid, templates: Templates, *, pool: Executor | None = None
    ) -> None:
        self._frame, self._templates, self._pool = frame, templates, pool
        self._found = np.empty((0, 3, 4))

    def best_poses(self, *, explained: Mask | None = None, count: int = 50) -> Steps[RankedPoses]:
        """Return up to `count` poses, leaving out the pixels that are `explained`.

        That is a mask of the undistorted image, at any resolution.
        """
        frame, templates, pool = self._frame, self._templates, self._pool
        anchors = Anchors.from_pyramid(frame, templates.diameter, explained)
        if not len(anchors):
            return self._numbered(np.empty((0, 3, 4)), np.empty(0))
        poses, views, scores = yield from _scan(frame, templates, anchors, pool)
        for entering, points, reaches in ROUNDS:
            kept = ranked(
                frame, templates, poses, views, scores, count=entering, discount=ROUND_DISCOUNT
            )
            poses, views, scores = yield from _align(
                frame, templates, poses[kept], points, reaches, pool
            )
        kept = ranked(frame, templates, poses, views, scores, count=count, discount=FINAL_DISCOUNT)
        return self._numbered(poses[kept], scores[kept])

    def aligned(self, centred: Sequence[Pose]) -> Steps[RankedPoses]:
        """Align and score poses from elsewhere. They keep their order, which their ids give."""
        poses = np.array([pose.as_matrix()[:3] for pose in centred])
        for _entering, points, reaches in ROUNDS:
            poses, _, scores = yield from _align(
                self._frame, self._templates, poses, points, reaches, self._pool
            )
        return RankedPoses(poses[..., :3], poses[..., 3], scores, np.arange(len(poses)))

    def _numbered(self, poses: Array, scores: Array) -> RankedPoses:
        known = {pose.tobytes(): index for index, pose in enumerate(self._found)}
        new = [pose for pose in poses if pose.tobytes() not in known]
        known |= {pose.tobytes(): index for index, pose in enumerate(new, len(known))}
        self._found = np.array([*self._found, *new])
        ids = np.array([known[pose.tobytes()] for pose in poses], int)
        return RankedPoses(poses[..., :3], poses[..., 3], scores, ids)


def _scan(
    frame: FramePyramid, templates: Templates, anchors: Anchors, pool: Executor | None
) -> Steps[tuple[Array, Array, Array]]:
    """Return the poses (n, 3, 4), views and scores of the templates that match anchors best."""
    patches = templates.patches
    rows, scores = yield from _in_jobs(
        lambda part: patches.best_matches(frame, anchors[part], templates.diameter),
        len(anchors),
        BLOCK,
        pool,
    )
    best = np.argsort(-scores.ravel(), kind="stable")[:CONSIDERED]
    at, group = np.divmod(best, scores.shape[1])
    rows = rows[at, group]
    poses = anchors.frames[at] @ patches.poses[rows]
    poses[..., 3] += anchors.points[at]
    return poses, patches.views[rows], scores[at, group]


def _align(
    frame: FramePyramid,
    templates: Templates,
    poses: Array,
    points: int,
    reaches: Array,
    pool: Executor | None,
) -> Steps[tuple[Array, ...]]:
    """Return poses after alignment, with their views and scores."""

    def job(part: slice) -> tuple[Array, Array, Array]:
        views, starts = templates.nearest_views(poses[part])
        moved, features = aligned(frame, templates, starts, views, points=points, reaches=reaches)
        return moved, views, scored(features)

    return (yield from _in_jobs(job, len(poses), POINTS_PER_JOB // points, pool))


def _in_jobs(
    job: Callable[[slice], tuple[Array, ...]], total: int, size: int, pool: Executor | None
) -> Steps[tuple[Array, ...]]:
    """Run a job on each `size` of `total` items, with pauses, and join the arrays it returns."""
    parts = [slice(start, start + size) for start in range(0, total, size)]
    results: list[tuple[Array, ...]] = []
    for first in range(0, len(parts), JOBS_PER_STEP):
        yield
        results += (pool.map if pool else map)(job, parts[first : first + JOBS_PER_STEP])
    yield
    return tuple(map(np.concatenate, zip(*results, strict=True)))
