"""Running an estimator over labelled frames, one by one or as a stream."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from afpose_core.datasets import Dataset, KnownObject, load_dataset
from afpose_core.datasets.loading import object_names
from afpose_core.drawing.overlay import draw_detections
from afpose_core.errors import NoDepthError, SettingsError
from afpose_core.evaluation.protocol import dataset_samples, read_targets, scored_objects
from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.streams import Moment, Steadiness
from afpose_core.evaluation.tally import Evaluation
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.inference.tracker import Tracker
from afpose_core.models.manifest import Manifest
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar

Estimate = Callable[[Observation], list[Detection]]


def evaluate_samples(
    estimate: Estimate, samples: Iterable[Sample], objects: Mapping[str, KnownObject], *, total: int
) -> Evaluation:
    """Estimate each frame by itself, with no tracking."""
    evaluation = Evaluation(objects)
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            if sample.observe is not None and sample.truths:
                observation, started = sample.observe(), time.perf_counter()
                detections = _poses(estimate, observation)
                evaluation.seconds[sample.name] = time.perf_counter() - started
                evaluation.add(sample, detections)
            bar.update()
    return evaluation


def evaluate_stream(
    tracker: Tracker,
    samples: Iterable[Sample],
    objects: Mapping[str, KnownObject],
    *,
    total: int,
    main: str = "",
) -> Evaluation:
    """Track through the frames, as the node does. With no `objects`, follow `main` alone."""
    evaluation = Evaluation(objects, steadiness=(steadiness := Steadiness()))
    estimator = tracker.estimator
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            seen, started = sample.observe() if sample.observe else None, time.perf_counter()
            found = _poses(tracker.observe, seen) if seen else []
            evaluation.seconds[sample.name] = time.perf_counter() - started
            place = (seen.fixed_from_camera if seen else None) or Pose.identity()
            in_camera = [one.seen_from(place.inverse()) for one in found]
            # A pose is followed relative to its truth, or else in the frame that it is given in.
            threads = [
                (row.truth.key, row.known.name, row.detection, row.truth.pose.inverse())
                for row in evaluation.add(sample, in_camera)
            ]
            if not objects:
                chosen = (
                    one
                    for one in in_camera
                    if (one.object, one.instance) == (main, tracker.targets.get(main))
                )
                threads = [(main, main, next(chosen, None), place)]
            for thread, name, one, frame in threads:
                body, moment = estimator.body(name), Moment(sample.name, sample.stamp / 1e9)
                if one is not None:
                    moment = replace(
                        moment, instance=one.instance, pose=body.centred(frame @ one.pose)
                    )
                badness, why = steadiness.add(thread, body, moment)
                if badness and seen:
                    draw = partial(
                        draw_detections,
                        seen.image,
                        seen.camera,
                        in_camera,
                        estimator.model.manifest,
                    )
                    evaluation.worst_moments.offer(badness, f"{why}: {sample.name}", draw)
            bar.update()
    return evaluation


def _poses(estimate: Estimate, observation: Observation) -> list[Detection]:
    """A frame that lacks the depth which its model needs is a miss."""
    try:
        return estimate(observation)
    except NoDepthError:
        return []


def evaluate_dataset(estimate: Estimate, dataset: Dataset, *, depth: bool = False) -> Evaluation:
    samples = dataset_samples(dataset, depth=depth, targets=read_targets(dataset))
    return evaluate_samples(estimate, samples, scored_objects(dataset), total=len(dataset.frames))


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
