"""Positions from the locator, which the refiner turns into poses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.detection import Detection
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.neural.detector import Detector, distinct
from afpose_core.inference.select import Selection
from afpose_core.observation import Observation
from afpose_core.solving.solver import FLOOR, Belief

# The refiner has the last word, so it also checks faint proposals, until this many have failed.
FAINT_SCORE, CLEAR_SCORE, MAX_FAINT = 0.1, 0.5, 3
# The true distance may be any of these multiples of the locator's.
DISTANCE_FACTORS = np.geomspace(0.75, 1.33, 32)[:, None]


class LocatorProposer:
    needs_depth, is_slow, can_follow = False, False, True

    def __init__(self, detector: Detector, bodies: Mapping[str, Body]) -> None:
        self._detector, self._bodies = detector, bodies
        # A new thread for each search would add a tenth to its time.
        self._aside = ThreadPoolExecutor(1)

    def propose(
        self, observation: Observation, selection: Selection
    ) -> Iterator[Sequence[Hypothesis]]:
        detector, boxes = self._detector.suited_to(observation.camera), []
        views = detector.views(observation.camera)
        for view in views:
            running = self._aside.submit(detector.run_view, observation, view, FAINT_SCORE)
            # The next step waits for it, so a replay's poses do not depend on its speed.
            yield ()
            boxes += running.result()
        failures = Counter[str]()
        for box in boxes if len(views) == 1 else distinct(boxes):
            found, body = box.detection, self._bodies[box.detection.object]
            held = sum(one.body is body for one in selection.placed)
            # Beside a lone instance, faint proposals are mostly false. In a heap, many are not.
            patience = min(held - 1, MAX_FAINT) if held else MAX_FAINT
            is_faint, count = found.score < CLEAR_SCORE, len(selection.accepted)
            proposal = as_hypothesis(found, body)
            centres = proposal.pose.translation * DISTANCE_FACTORS
            if not selection.picking.may_want(body, centres).any():
                continue
            if not (is_faint and failures[body.name] >= patience) and not selection.excludes(
                proposal
            ):
                yield (proposal,)
                failures[body.name] += is_faint and len(selection.accepted) == count

    def near(self, observation: Observation, body: Body, centred: Pose) -> Iterator[Hypothesis]:
        yield Hypothesis(body, Belief(centred, FLOOR))


def as_hypothesis(found: Detection, body: Body) -> Hypothesis:
    """Take a detector's position, and ignore any rotation that came with it."""
    belief = Belief(Pose(np.eye(3), found.pose.apply(body.centre)), FLOOR)
    return Hypothesis(body, belief, has_rotation=False, origin=found.origin)
