"""Poses as EfficientPose regresses them, for a model that has no refiner."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.detection import Detection
from afpose_core.inference.hypothesis import DETECTOR, Hypothesis
from afpose_core.inference.neural.detector import Detector
from afpose_core.inference.select import Selection
from afpose_core.observation import Observation
from afpose_core.solving.covariances import along_the_ray
from afpose_core.solving.solver import Belief

# Its standard deviations: sideways in diameters, as a share of the distance, in tilt and in roll.
DEVIATIONS = np.array([0.08, 0.05, 0.2, 0.2])


class EfficientPoseProposer:
    needs_depth, is_slow, can_follow = False, False, False

    def __init__(self, detector: Detector, bodies: Mapping[str, Body]) -> None:
        self._detector, self._bodies = detector, bodies

    def propose(
        self, observation: Observation, selection: Selection
    ) -> Iterator[Sequence[Hypothesis]]:
        found = self._detector.detect(observation, selection.min_score)
        for one in sorted(found, key=lambda one: -one.score):
            yield (self._hypothesis(one),)

    def near(self, observation: Observation, body: Body, centred: Pose) -> Iterator[Hypothesis]:
        yield from ()

    def _hypothesis(self, found: Detection) -> Hypothesis:
        body = self._bodies[found.object]
        pose = body.centred(found.pose)
        deviations = DEVIATIONS * (body.diameter, np.linalg.norm(pose.translation), 1, 1)
        belief = Belief.from_covariance(pose, along_the_ray(pose.translation, deviations**2))
        return Hypothesis(
            body, belief, origin=found.origin, evidence=(DETECTOR,), score=found.score
        )
