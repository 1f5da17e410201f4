"""Where a robust model loses its poses: in the detector, the hand-off, the refiner or the score."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.evaluation import metrics
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.evaluation.scoring.instances import ADD_THRESHOLD_DIAMETERS, judged_points
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.inference.proposers.locator import FAINT_SCORE, as_hypothesis
from afpose_core.observation import Observation

STAGES = (
    "proposed",  # The detector points at it.
    "handed over",  # From there, the refiner reaches a pose that is not wrong.
    "refined",  # That pose passes ADD.
    "published",  # A search publishes a pose that passes.
    "from the true centre",  # The refiner passes ADD, started near the truth.
)
# How far off a good proposal is: sideways in diameters, and in log distance.
START_ERRORS = 0.05, 0.08


def breakdown(
    estimator: PoseEstimator, samples: Iterable[Sample], objects: Mapping[str, KnownObject]
) -> dict[str, float]:
    """Return the share of the true instances that reach each of `STAGES`."""
    counts, total, rng = Counter[str](), 0, np.random.default_rng(0)
    for sample in samples:
        if sample.observe is None:
            continue
        observation = sample.observe()
        proposals = estimator.detector.propose(observation, FAINT_SCORE)
        published = estimator.detect(observation)
        for truth in (one for one in sample.truths if one.counts):
            known, refiner = objects[truth.name], estimator.refiners[truth.name]
            true, total = [Detection(truth.name, 1.0, truth.pose)], total + 1
            near = (one for one in proposals if estimator.is_among(one, true))
            counts["proposed"] += (proposal := next(near, None)) is not None
            start = proposal and as_hypothesis(proposal, refiner.body)
            fitted = start and estimator.pipeline.examine(observation, start, estimator.threshold)
            if fitted and not fitted.reason:
                found = fitted.as_detection()
                facts = judged_points(known), known.symmetries, known.diameter
                counts["handed over"] += not metrics.is_wrong(found.pose, truth.pose, *facts)
                counts["refined"] += passes_add(found.pose, truth, known)
            own = (one.pose for one in published if one.object == truth.name)
            counts["published"] += any(passes_add(pose, truth, known) for pose in own)
            counts["from the true centre"] += follow_from(refiner, observation, truth, known, rng)
    return {stage: counts[stage] / max(total, 1) for stage in STAGES}


def follow_from(
    refiner: BodyRefiner,
    observation: Observation,
    truth: Truth,
    known: KnownObject,
    rng: np.random.Generator,
) -> bool:
    """Tell whether the refiner alone passes ADD, from a start as good as a good proposal."""
    sideways, along = START_ERRORS
    centre = truth.pose.apply(refiner.body.centre) * np.exp(rng.normal(0, along))
    crop = refiner.follow(observation, centre + rng.normal(0, sideways * known.diameter, 3))
    return crop is not None and passes_add(refiner.body.uncentred(crop.belief.pose), truth, known)


def passes_add(pose: Pose, truth: Truth, known: KnownObject) -> bool:
    measure = metrics.add_s if known.symmetries else metrics.add
    return (
        measure(pose, truth.pose, judged_points(known)) < ADD_THRESHOLD_DIAMETERS * known.diameter
    )
