"""A test of faithfulness: hide what a map calls salient, and see how far the pose moves."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.evaluation.intervals import bootstrap_interval
from afpose_core.files.tables import figure_text, markdown_table
from afpose_core.geometry import Pose
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection, Origin
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.neural.decoding import Decoder
from afpose_core.networks.inputs import IMAGENET_MEAN
from afpose_core.observation import Observation
from afpose_core.saliency import POSE_TASKS, Method
from afpose_core.saliency.probes import ANY_SCORE, detector_origin, explains_refiner

HIDDEN_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3)
TILES_ACROSS = 20
RANDOM_ORDERS = 3
# A change counts up to one diameter, and up to this angle.
MAX_ROTATION = np.pi / 2
COLUMNS = (
    *("Method", "Frames", "Rotation deg", "By chance", "Ratio"),
    *("Translation mm", "By chance", "Ratio"),
)

Rerun = Callable[[Observation], Pose | None]
"""Gives the centred pose of one instance in a changed frame, whatever its score."""


class DeletionTable:
    """How far each method's maps have moved the pose, and how far random tiles have."""

    def __init__(self, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self._changes: dict[str, dict[str, list[tuple[float, float]]]] = {}

    def add(
        self,
        observation: Observation,
        detection: Detection,
        maps: Mapping[Method, Mapping[str, Array]],
    ) -> None:
        """Test each method's maps of one detection, on the network that they explain."""
        tests: dict[bool, DeletionTest] = {}
        for method in filter(maps.get, maps):
            if (of_refiner := explains_refiner(self._estimator, method)) not in tests:
                tests[of_refiner] = DeletionTest(self._estimator, observation, detection, method)
            test, changes = tests[of_refiner], self._changes.setdefault(method, defaultdict(list))
            for task, change in test.by_maps(maps[method]).items():
                changes[task].append((change, test.by_chance[task]))

    def as_markdown(self) -> str:
        """Return the table, or nothing if no map was tested."""
        rows = [
            [method, len(x["translation"]), *(c for task in POSE_TASKS for c in _cells(x[task]))]
            for method, x in self._changes.items()
        ]
        return markdown_table(COLUMNS, rows) if rows else ""


class DeletionTest:
    """Hides tiles of the network input that a `method` explains, for one detection that has maps.

    That is the refiner's crop, or the detector's view. Changes are in degrees and in mm.
    """

    def __init__(
        self,
        estimator: PoseEstimator,
        observation: Observation,
        detection: Detection,
        method: Method = "grad-cam",
    ) -> None:
        self._observation, self._body = observation, estimator.body(detection.object)
        if explains_refiner(estimator, method):
            self._view, self._rerun = _refiner_rerun(estimator, detection)
        elif origin := detector_origin(estimator, observation, detection):
            self._view, self._rerun = origin.view, _detector_rerun(estimator, detection, origin)
        else:
            raise ValueError("the detector does not see this instance, so it has no map to test")
        self._before = self._rerun(observation)
        width, height = self._view.camera.known_size
        self._grid = TILES_ACROSS, max(1, round(TILES_ACROSS * height / width))
        rng = np.random.default_rng(0)
        shuffled = [self._changes(rng.random(self._grid[::-1])) for _ in range(RANDOM_ORDERS)]
        self.by_chance = {t: float(np.mean([one[t] for one in shuffled])) for t in POSE_TASKS}

    def by_maps(self, maps: Mapping[str, Array]) -> dict[str, float]:
        """Return how far each given task's map moves its part of the pose."""
        changes = {}
        for task in (task for task in POSE_TASKS if task in maps):
            seen = self._view.from_frame(maps[task], self._observation.camera).astype(np.float32)
            tiles = cv2.resize(seen, self._grid, interpolation=cv2.INTER_AREA)
            changes[task] = self._changes(tiles)[task]
        return changes

    def _changes(self, priority: Array) -> dict[str, float]:
        """Average over `HIDDEN_SHARES`. A pose that is lost has moved as far as can count."""
        seen, limits = self._observation, np.array([self._body.diameter, MAX_ROTATION])
        rank, sizes = np.argsort(np.argsort(-priority, axis=None)).reshape(priority.shape), []
        for share in HIDDEN_SHARES:
            tiles: Array = (rank < round(share * rank.size)).astype(np.uint8) * 255
            tiles = cv2.resize(
                tiles, self._view.camera.known_size, interpolation=cv2.INTER_NEAREST_EXACT
            )
            image = seen.image.copy()
            image[self._view.to_frame(tiles, seen.camera) > 127] = IMAGENET_MEAN * 255
            after = self._rerun(replace(seen, image=image))
            if after is None or self._before is None:
                sizes.append(limits)
                continue
            change = self._body.nearest_equivalent(after, self._before).log_from(self._before)
            sizes.append(np.minimum(np.linalg.norm(change.reshape(2, 3), axis=1), limits))
        metres, radians = np.mean(sizes, axis=0)
        return {"rotation": float(np.degrees(radians)), "translation": 1000 * float(metres)}


def _refiner_rerun(estimator: PoseEstimator, detection: Detection) -> tuple[View, Rerun]:
    refiner, body = estimator.refiners[detection.object], estimator.body(detection.object)
    view = refiner.view(detection.pose.apply(body.centre), detection.pose.rotation)

    def rerun(seen: Observation) -> Pose | None:
        if (crop := refiner.match(seen, view)) is None:
            return None
        return estimator.pipeline.fit(seen, Hypothesis(body, crop.belief, crops=(crop,))).pose

    return view, rerun


def _detector_rerun(estimator: PoseEstimator, detection: Detection, origin: Origin) -> Rerun:
    detector, body = estimator.detector, estimator.body(detection.object)

    def rerun(seen: Observation) -> Pose | None:
        if isinstance(decoder := detector.decoder, Decoder):
            outputs = detector.run(detector.network_input(seen, origin.view))
            return body.centred(origin.view.pose_in_camera(decoder.pose(outputs, origin.anchor)))
        # The locator's position is a vote of many cells, so no single anchor gives it.
        proposals = (box.detection for box in detector.run_view(seen, origin.view, ANY_SCORE))
        same = next((one for one in proposals if estimator.is_among(one, [detection])), None)
        return body.centred(same.pose) if same else None

    return rerun


def _cells(changes: list[tuple[float, float]]) -> Iterator[str]:
    """Yield the mean change by the map and by chance, and their ratio with its interval."""
    if not changes:
        yield from [figure_text(None, 1)] * 3
        return
    by_map, by_chance = np.array(changes).T
    yield from (f"{by_map.mean():.1f}", f"{by_chance.mean():.1f}")
    interval = bootstrap_interval(_ratio, by_map, by_chance)
    limits = f" ({interval[0]:.1f} to {interval[1]:.1f})" if interval else ""
    yield f"{_ratio(by_map, by_chance):.1f}{limits}"


def _ratio(above: Array, below: Array, axis: int = 0) -> Array:
    return np.asarray(above.sum(axis) / np.maximum(below.sum(axis), 1e-9))
