"""Poses at which templates of a mesh match the depth and the edges of a frame."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.frame import DenseFrame
from afpose_core.files.cached_results import cached_result
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.proposers.candidates import Candidates
from afpose_core.inference.proposers.narrowing import pixels_out_of_reach, sought_bodies
from afpose_core.inference.select import Selection
from afpose_core.inference.shape import surface_points
from afpose_core.matching import FramePyramid, Templates, TemplateSearch
from afpose_core.observation import Observation
from afpose_core.steps import Steps

POSES_PER_MESH = 200
# A search that finds this many of one mesh has met a heap.
HEAP = 4
MAX_THREADS = 4
# In diameters: where a track that has moved fast is looked for, and how near its depth must be.
SIDESTEPS, SIDESTEP_TOLERANCE = np.mgrid[-5:6, -5:6, 0:1].reshape(3, -1).T * 0.07, 0.05


class TemplateProposer:
    needs_depth, is_slow, can_follow = True, True, True

    def __init__(
        self, bodies: Mapping[str, Body], *, threads: int, is_backup: bool = False
    ) -> None:
        """`threads` is the most that a search may use, or 0 for all cores.

        As a backup to a network, it seeks only what that found not at all, or found in a heap.
        """
        self._threads = min(threads or len(os.sched_getaffinity(0)), MAX_THREADS)
        self._bodies, self._is_backup = list(bodies.values()), is_backup

    @cached_property
    def templates(self) -> dict[Body, Templates]:
        with ThreadPoolExecutor(self._threads) as pool:
            return dict(zip(self._bodies, pool.map(cached_templates, self._bodies), strict=True))

    def propose(
        self, observation: Observation, selection: Selection
    ) -> Iterator[Sequence[Hypothesis]]:
        """Go on until each place is explained, or nothing that is left there looks like a mesh."""
        counts = Counter(one.body for one in selection.placed)
        bodies = sought_bodies(self._bodies, selection.picking)
        if not (bodies := [one for one in bodies if not self._is_backup or counts[one] != 1]):
            return
        frame = DenseFrame.from_observation(observation)
        level, candidates = frame.finest, Candidates(frame, selection)
        smallest = min(body.diameter for body in bodies)
        with ThreadPoolExecutor(self._threads) as threads:
            if pool := threads if self._threads > 1 else None:
                pool.submit(frame.prepare)
            pyramid = yield from _pauses(
                FramePyramid.from_pinhole(level.image, level.camera, level.depth, smallest=smallest)
            )
            beyond = {x: pixels_out_of_reach(frame.level(2), x, selection.picking) for x in bodies}
            searches = {x: TemplateSearch(pyramid, self.templates[x], pool=pool) for x in bodies}
            while bodies:
                for body in bodies:
                    steps = searches[body].best_poses(
                        explained=candidates.explained() | beyond[body], count=POSES_PER_MESH
                    )
                    candidates.add(body, (yield from _pauses(steps)))
                placed = len(selection.placed)
                while group := candidates.next_group():
                    yield group
                # A heap may hold more than one search has room for, so it is searched again.
                counts = Counter(one.body for one in selection.placed[placed:])
                bodies = [body for body in bodies if counts[body] >= HEAP]

    def near(self, observation: Observation, body: Body, centred: Pose) -> Iterator[Hypothesis]:
        assert observation.depth is not None
        if body not in self._bodies:
            return
        yield Hypothesis.from_depth_pose(body, centred, is_expected=True)
        if self._is_backup:
            return
        moves: Array = body.diameter * SIDESTEPS
        placed = (centred.apply(surface_points(body)) + moves[:, None]).reshape(-1, 3)
        residuals = (observation.depth.measure(placed) - placed)[:, 2].reshape(len(moves), -1)
        residuals /= SIDESTEP_TOLERANCE * body.diameter
        merits = (np.abs(residuals) < 1).sum(axis=1) - (residuals > 2).sum(axis=1)
        for move in moves[np.argsort(-merits)[:2]]:
            start = Pose(centred.rotation, centred.translation + move)
            yield Hypothesis.from_depth_pose(body, start, is_expected=True)


def cached_templates(body: Body) -> Templates:
    return cached_result("templates", body, lambda: Templates.from_body(body))


def _pauses[Result](steps: Steps[Result]) -> Generator[Sequence[Hypothesis], None, Result]:
    """Turn each pause of some steps into an empty group."""
    try:
        while True:
            next(steps)
            yield ()
    except StopIteration as end:
        result: Result = end.value
        return result
