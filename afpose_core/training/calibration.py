"""Measuring a refiner's bias and spread on examples that it was not trained on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.geometry import Camera, Pose
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.refining import Fit
from afpose_core.inference.uncertainty import fit_calibration
from afpose_core.models.manifest import Calibration
from afpose_core.training.examples import Example

MIN_FRAMES = 10


def calibrate(
    estimator: PoseEstimator,
    examples: Iterable[tuple[int, Example, Camera]],
    objects: Mapping[int, KnownObject],
    *,
    source: str,
) -> dict[str, Calibration]:
    """Calibrate each object whose pose would be published in enough distinct, numbered frames."""
    rng = np.random.default_rng(0)
    rows: dict[str, list[tuple[int, Fit, Pose]]] = defaultdict(list)
    for number, example, camera in examples:
        for instance in example.instances:
            known = objects[instance.object_id]
            refiner = estimator.refiners[known.name]
            start = instance.pose.apply(refiner.centre) + rng.normal(0, 0.05 * known.diameter, 3)
            fit = refiner.refine(example.image, camera, start)
            if fit is not None and fit.score >= estimator.min_score:
                truth = known.symmetries.closest(instance.pose, fit.pose)
                rows[known.name].append((number, fit, truth))
    calibrations = {}
    for name, found in rows.items():
        numbers, fits, truths = zip(*found, strict=True)
        if (frames := len(set(numbers))) >= MIN_FRAMES:
            calibrations[name] = fit_calibration(fits, truths, frames=frames, source=source)
    return calibrations
