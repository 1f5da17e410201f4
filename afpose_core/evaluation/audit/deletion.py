"""A test of faithfulness: hide what a map calls salient, and see how far the pose moves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.evaluation.intervals import ratio_interval
from afpose_core.geometry import Pose
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.neural.decoding import Decoder
from afpose_core.networks.inputs import IMAGENET_MEAN
from afpose_core.observation import Observation
from afpose_core.saliency import POSE_TASKS
from afpose_core.saliency.probes import detector_origin

SHARES = (0.02, 0.05, 0.1, 0.2, 0.3)
TILES_ACROSS = 20
RANDOM_ORDERS = 3
# A move counts up to one diameter, and up to this.
MAX_TURN = np.pi / 2
UNITS = {"rotation": 180 / np.pi, "translation": 1000.0}

Estimate = Callable[[Observation], Pose | None]


class Deletion:
    """Hides tiles of what the network saw for one detection: its crop, or the detector's view."""

    def __init__(
        self, estimator: PoseEstimator, observation: Observation, detection: Detection
    ) -> None:
        self._observation, self._body = observation, estimator.body(detection.object)
        self._view, self._estimate = _rerun(estimator, observation, detection)
        self._before = self._estimate(observation)
        width, height = self._view.camera.known_size
        self._grid = TILES_ACROSS, max(1, round(TILES_ACROSS * height / width))
        rng = np.random.default_rng(0)
        shuffled = [self._moves(rng.random(self._grid[::-1])) for _ in range(RANDOM_ORDERS)]
        self.by_chance = {t: float(np.mean([one[t] for one in shuffled])) for t in POSE_TASKS}

    def by_maps(self, maps: Mapping[str, Array]) -> dict[str, float]:
        """Return how far each task's map moves its part of the pose, in degrees and in mm."""
        camera, moves = self._observation.camera, {}
        for task in POSE_TASKS:
            seen = self._view.from_frame(maps[task], camera).astype(np.float32)
            moves[task] = self._moves(cv2.resize(seen, self._grid, interpolation=cv2.INTER_AREA))[
                task
            ]
        return moves

    def _moves(self, priority: Array) -> dict[str, float]:
        """Average over `SHARES` hidden. A pose that is lost has moved as far as can count."""
        seen, limits = (
            self._observation,
            np.array([self._body.diameter, MAX_TURN]),
        )
        rank, sizes = np.argsort(np.argsort(-priority, axis=None)).reshape(priority.shape), []
        for share in SHARES:
            tiles: Array = (rank < round(share * rank.size)).astype(np.uint8) * 255
            tiles = cv2.resize(
                tiles, self._view.camera.known_size, interpolation=cv2.INTER_NEAREST_EXACT
            )
            image = seen.image.copy()
            image[self._view.to_frame(tiles, seen.camera) > 127] = IMAGENET_MEAN * 255
            after = self._estimate(replace(seen, image=image))
            if after is None or self._before is None:
                sizes.append(limits)
                continue
            change = self._body.closest_twin(after, self._before).change_from(self._before)
            sizes.append(np.minimum(np.linalg.norm(change.reshape(2, 3), axis=1), limits))
        shift, turn = np.mean(sizes, axis=0)
        return {"rotation": turn * UNITS["rotation"], "translation": shift * UNITS["translation"]}


def _rerun(
    estimator: PoseEstimator, observation: Observation, detection: Detection
) -> tuple[View, Estimate]:
    """Return the network's view, and a way to get the centred pose from it, whatever its score."""
    name, body = detection.object, estimator.body(detection.object)
    if refiner := estimator.refiners.get(name):
        view = refiner.view(detection.pose.apply(body.centre), detection.pose.rotation)

        def refined(seen: Observation) -> Pose | None:
            if (crop := refiner.match(seen, view)) is None:
                return None
            return estimator.pipeline.fit(seen, Hypothesis(body, crop.belief, crops=(crop,))).pose

        return view, refined
    detector, origin = estimator.detector, detector_origin(estimator, observation, detection)
    if origin is None or not isinstance(decoder := detector.decoder, Decoder):
        raise ValueError("a detection without a refiner always comes from EfficientPose")

    def detected(seen: Observation) -> Pose:
        outputs = detector.run(detector.network_input(seen, origin.view))
        return body.centred(origin.view.pose_in_camera(decoder.pose(outputs, origin.anchor)))

    return origin.view, detected


def deletion_row(
    moves: Sequence[Mapping[str, float]], by_chance: Sequence[Mapping[str, float]]
) -> list[str]:
    """Return each task's mean move, by the map and by chance, and their ratio with its interval."""
    cells = []
    for task in POSE_TASKS:
        ours, theirs = (np.array([one[task] for one in runs]) for runs in (moves, by_chance))
        interval = ratio_interval(ours, theirs)
        spread = f" ({interval[0]:.1f} to {interval[1]:.1f})" if interval else ""
        cells += [
            f"{ours.mean():.1f}",
            f"{theirs.mean():.1f}",
            f"{ours.sum() / max(theirs.sum(), 1e-9):.1f}{spread}",
        ]
    return cells
