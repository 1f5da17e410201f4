"""A test of faithfulness: hide what a map calls salient, and see how fast the pose degrades."""

from collections.abc import Mapping

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.evaluation.metrics import rotation_error, translation_error
from afpose_core.inference.detection import Origin
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.observation import Observation
from afpose_core.saliency.probes import detector_probe

SHARES = (0.02, 0.05, 0.1, 0.2, 0.3)
TILES_ACROSS = 20
RANDOM_ORDERS = 5


def deletion_errors(
    estimator: PoseEstimator,
    observation: Observation,
    origin: Origin,
    maps: Mapping[str, Array],
) -> dict[str, float]:
    """Return how far the detector's pose moves at its anchor, averaged over `SHARES` hidden.

    Tiles are hidden in the order of each map, and in random orders. Rotation is in degrees and
    translation in mm.
    """
    probe, decoder = detector_probe(estimator, observation, origin), estimator.detector.decoder
    before = decoder.pose(probe.run(probe.input), origin.anchor)
    height, width = probe.input[probe.filled].shape[:2]
    grid = TILES_ACROSS, max(1, round(TILES_ACROSS * height / width))

    def degradation(priority: Array) -> dict[str, float]:
        errors = []
        for share in SHARES:
            rank = np.argsort(np.argsort(-priority, axis=None)).reshape(priority.shape)
            tiles = (rank < round(share * rank.size)).astype(np.uint8)
            changed = probe.input.copy()
            hidden = cv2.resize(tiles, (width, height), interpolation=cv2.INTER_NEAREST) > 0
            changed[probe.filled][hidden] = 0
            after = decoder.pose(probe.run(changed), origin.anchor)
            errors.append((rotation_error(after, before), translation_error(after, before)))
        turn, shift = np.mean(errors, axis=0)
        return {"rotation": float(np.degrees(turn)), "translation": float(1000 * shift)}

    rng, results = np.random.default_rng(0), {}
    shuffled = [degradation(rng.random(grid[::-1])) for _ in range(RANDOM_ORDERS)]
    for task, unit in (("rotation", "deg"), ("translation", "mm")):
        seen = origin.view.from_frame(maps[task], observation.camera).astype(np.float32)
        priority = cv2.resize(seen, grid, interpolation=cv2.INTER_AREA)
        results[f"{task}_{unit}"] = degradation(priority)[task]
        results[f"{task}_random_{unit}"] = float(np.mean([one[task] for one in shuffled]))
    return results
