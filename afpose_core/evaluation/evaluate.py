"""Running an estimator over labelled frames."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from afpose_core.arrays import Image
from afpose_core.datasets import Dataset, KnownObject, load_dataset
from afpose_core.datasets.loading import object_names
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, TRUTH_COLOUR, draw_box
from afpose_core.errors import DatasetError, SettingsError
from afpose_core.evaluation.scoring import Row, Sample, count_wrong, score_sample, summarise
from afpose_core.inference.detection import Detection
from afpose_core.models.manifest import Manifest
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar

WORST_FRAMES = 8

Estimate = Callable[[Observation], list[Detection]]


@dataclass
class Evaluation:
    """A row for every true instance, the worst ones' frames, and counts of what was not scored."""

    objects: Mapping[str, KnownObject]
    rows: list[Row] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    truth: str | None = None
    published: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)
    evidence: Counter[str] = field(default_factory=Counter)
    _worst: list[tuple[float, int, Sample]] = field(default_factory=list)

    def add(self, sample: Sample, detections: Sequence[Detection]) -> None:
        for name, known in self.objects.items():
            own = [one for one in detections if one.object == name]
            truths = [pose for label, pose in sample.truths if label == name]
            self.published[name] += len(own)
            self.wrong[name] += count_wrong(own, truths, known)
            self.evidence.update(kind for one in own for kind in one.evidence)
        for row in score_sample(sample, detections, self.objects):
            if sample.observe is not None:
                heapq.heappush(self._worst, (row.distance, -len(self.rows), sample))
                if len(self._worst) > WORST_FRAMES:
                    heapq.heappop(self._worst)
            self.rows.append(row)

    def summary(self) -> dict[str, Any]:
        by_object = {
            name: summarise([row for row in self.rows if row.known.name == name])
            | {"published": self.published[name], "wrong": self.wrong[name]}
            for name in self.objects
        }
        totals = {"published": self.published.total(), "wrong": self.wrong.total()}
        details: dict[str, Any] = {"evidence": dict(self.evidence), "objects": by_object}
        details |= {"truth": self.truth} if self.truth else {}
        return summarise(self.rows) | totals | self.counts | details

    def worst_pictures(self) -> list[tuple[str, Image]]:
        """Return captioned frames, worst first: the truth in white, the estimate in yellow."""
        pictures = []
        for _, index, sample in sorted(self._worst, reverse=True):
            if sample.observe is None or sample.camera is None:
                continue
            row, canvas = self.rows[-index], sample.observe().image.copy()
            draw_box(canvas, sample.camera, row.truth, row.known.mesh.bounds, TRUTH_COLOUR)
            verdict = "missed"
            if row.detection and row.errors:
                draw_box(
                    canvas,
                    sample.camera,
                    row.detection.pose,
                    row.known.mesh.bounds,
                    ESTIMATE_COLOUR,
                )
                verdict = f"{row.errors.translation_mm:.0f} mm, {row.errors.rotation_deg:.1f} deg"
            pictures.append((f"{row.known.name} {verdict}: {row.frame}", canvas))
        return pictures


def evaluate_samples(
    estimate: Estimate, samples: Iterable[Sample], objects: Mapping[str, KnownObject], *, total: int
) -> Evaluation:
    """Estimate each frame by itself, with no tracking."""
    evaluation = Evaluation(objects)
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            if sample.observe is not None:
                observation, started = sample.observe(), time.perf_counter()
                detections = estimate(observation)
                evaluation.seconds[sample.name] = time.perf_counter() - started
                evaluation.add(sample, detections)
            bar.update()
    return evaluation


def evaluate_dataset(estimate: Estimate, dataset: Dataset, *, depth: bool = False) -> Evaluation:
    if depth and not any(frame.depth_path for frame in dataset.frames):
        raise DatasetError(f"the split {dataset.split!r} of {dataset.root} has no depth images")
    samples = (Sample.from_frame(dataset, frame, depth=depth) for frame in dataset.frames)
    objects = {known.name: known for known in dataset.objects.values()}
    return evaluate_samples(estimate, samples, objects, total=len(dataset.frames))


def dataset_for_model(
    root: Path, manifest: Manifest, *, split: str, objects: Sequence[str] = ()
) -> Dataset:
    """Load the objects that a model knows, under the model's names for them."""
    names = object_names(root)
    shared = [name for name in manifest.names if name in names.values()]
    dataset = load_dataset(root, split=split, objects=objects or shared)
    renamed = {}
    for key, known in dataset.objects.items():
        if known.name in manifest.names:
            renamed[key] = known
            continue
        # Another name is fine if the size agrees, or if imported weights have just one object.
        alike = [
            record.name
            for record in manifest.objects
            if (len(manifest.objects) == len(dataset.objects) == 1 and record.diameter_m is None)
            or abs((record.diameter_m or 0) / known.diameter - 1) < 0.005
        ]
        if len(alike) != 1:
            raise SettingsError(
                f"the model knows {', '.join(manifest.names)}, and not the dataset's {known.name}: "
                "choose one of its objects with --object"
            )
        renamed[key] = replace(known, name=alike[0])
    return replace(dataset, objects=renamed)
