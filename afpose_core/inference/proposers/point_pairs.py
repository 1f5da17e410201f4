"""Poses that pairs of depth points vote for."""

import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection
from afpose_core.inference.shape import light_mesh
from afpose_core.matching.pair_search import PairSearch
from afpose_core.matching.surface import Surface
from afpose_core.observation import Observation
from afpose_core.solving.solver import Belief

# How far a proposal, or a track's last pose, may be off: in diameters, and in radians.
TRANSLATION_STD, ROTATION_STD = 0.15, 0.3
# The score was fitted to a search's proposals, of which few are right. A track's last pose is
# taken to be e to this power times as likely.
TRACK_LOG_ODDS = 3.0
# The search ends after this many groups of proposals in a row that show no new instance.
PATIENCE, GROUP = 2, 5
MAX_THREADS = 4


class PointPairProposer:
    needs_depth, is_slow, can_follow = True, True, True

    def __init__(self, bodies: Mapping[str, Body], *, threads: int) -> None:
        """`threads` is the most that a search may use, or 0 for all cores."""
        threads = min(threads or len(os.sched_getaffinity(0)), MAX_THREADS)
        self._surfaces = {x: Surface.from_mesh(light_mesh(x), x.diameter) for x in bodies.values()}
        self._searches = {
            body: PairSearch(surface, body.diameter, threads=threads)
            for body, surface in self._surfaces.items()
        }

    def propose(
        self, observation: Observation, selection: Selection
    ) -> Iterator[Sequence[Hypothesis]]:
        assert observation.depth is not None
        seed = hash(observation.stamp) % 2**32
        for body, search in self._searches.items():
            claims = (x.pose.apply(self._surfaces[x.body].cloud.points) for x in selection.placed)
            steps = search.propose(observation.depth, np.vstack([np.empty((0, 3)), *claims]), seed)
            try:
                while True:
                    next(steps)
                    yield ()
            except StopIteration as end:
                poses = end.value
            idle = 0
            while poses and idle < PATIENCE:
                count = len(selection.accepted)
                yield [_hypothesis(body, pose) for pose in poses[:GROUP]]
                idle = idle + 1 if len(selection.accepted) == count else 0
                poses = [x for x in poses[GROUP:] if not selection.excludes(_hypothesis(body, x))]

    def near(self, observation: Observation, body: Body, centred: Pose) -> Iterator[Hypothesis]:
        assert observation.depth is not None
        yield _hypothesis(body, centred, TRACK_LOG_ODDS)
        for pose in self._searches[body].nearby(observation.depth, centred):
            yield _hypothesis(body, pose, TRACK_LOG_ODDS)


def _hypothesis(body: Body, pose: Pose, prior_log_odds: float = 0.0) -> Hypothesis:
    deviations = np.repeat([TRANSLATION_STD * body.diameter, ROTATION_STD], 3)
    belief = Belief(pose, np.diag(deviations**-2.0))
    return Hypothesis(body, belief, from_depth=True, prior_log_odds=prior_log_odds)
