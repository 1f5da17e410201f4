"""The estimator's work for a model that has only meshes."""

import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.special import logit

from afpose_core.errors import ModelError, NoDepthError
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.detection import Detection
from afpose_core.inference.shapes.matching import ShapeMatcher
from afpose_core.inference.steps import Steps
from afpose_core.models.manifest import Manifest
from afpose_core.observation import Observation

# The odds were fitted to a search's proposals, of which few are right. A track's last pose is
# taken to be e to this power times as likely.
TRACK_LOG_ODDS = 3.0
# A match whose own log odds are this far short of the least score is not scored.
LOOKED_AT = 5.0
MAX_THREADS = 4


def require_depth(observation: Observation) -> DepthImage:
    if observation.depth is None:
        raise NoDepthError(
            "a model from import-mesh needs depth, and this frame has none: give it a depth "
            "image or topic, or use `afpose train` for a model that works from colour"
        )
    return observation.depth


class ShapeFinder:
    def __init__(
        self, manifest: Manifest, bodies: Mapping[str, Body], *, contours: bool, threads: int
    ) -> None:
        """`threads` is the most that a search may use, or 0 for all cores."""
        threads = min(threads or len(os.sched_getaffinity(0)), MAX_THREADS)
        self._matchers: dict[str, ShapeMatcher] = {}
        for record in manifest.objects:
            if (body := bodies.get(record.name)) is None or body.mesh is None:
                raise ModelError(f"a model from import-mesh needs the mesh of {record.name}")
            twins = record.look_alikes.as_symmetries()
            self._matchers[body.name] = ShapeMatcher(
                body, body.mesh, twins, contours=contours, threads=threads
            )

    def search(
        self, observation: Observation, known: Sequence[Detection], min_score: float
    ) -> Steps[list[Detection]]:
        """Return the instances that are not `known`, best first. No two rest on the same depth."""
        depth, taken, ranked = require_depth(observation), np.empty((0, 3)), []
        for one in known:
            matcher = self._matchers[one.object]
            taken = np.vstack([taken, matcher.claim(matcher.body.centred(one.pose))])
        # Other points vote in each frame of a stream, so what one search misses another may find.
        seed = hash(observation.stamp) % 2**32
        for matcher in self._matchers.values():
            matches = yield from matcher.search(observation, depth, taken, seed)
            likely = [one for one in matches if one.log_odds > logit(min_score) - LOOKED_AT]
            best = matcher.best_at_each_place(likely)
            ranked += [(matcher.detection(one, matches), one, matcher) for one in best]
        found = []
        for detection, match, matcher in sorted(ranked, key=lambda entry: -entry[0].score):
            if detection.score >= min_score and not matcher.is_claimed(match, taken):
                taken = np.vstack([taken, matcher.claim(match.pose)])
                found.append(detection)
        return found

    def follow(
        self, observation: Observation, name: str, expected: Pose, min_score: float
    ) -> Detection | None:
        matcher, depth = self._matchers[name], require_depth(observation)
        for start in _starts(matcher, depth, matcher.body.centred(expected)):
            if (match := matcher.match(observation, depth, start, may_slide=True)) is not None:
                found = matcher.detection(match, (), prior=TRACK_LOG_ODDS)
                if found.score >= min_score:
                    return found
        return None


def _starts(matcher: ShapeMatcher, depth: DepthImage, expected: Pose) -> Iterator[Pose]:
    yield expected
    yield from matcher.proposer.nearby(depth, expected)
