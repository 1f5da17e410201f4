"""Running an estimator over labelled frames, one by one or as a stream."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from afpose_core.datasets import Dataset, KnownObject
from afpose_core.drawing.overlay import draw_detections
from afpose_core.errors import NoDepthError
from afpose_core.evaluation.datasets.samples import dataset_samples, read_targets, scored_objects
from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.evaluation.scoring.stability import Stability, TrajectoryPoint
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar
from afpose_core.tracking.tracker import Tracker

Estimate = Callable[[Observation], list[Detection]]


def evaluate_samples(
    estimate: Estimate, samples: Iterable[Sample], objects: Mapping[str, KnownObject], *, total: int
) -> Evaluation:
    """Estimate each frame by itself, with no tracking."""
    evaluation = Evaluation(objects)
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            if sample.observe is not None:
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
    evaluation = Evaluation(objects, steadiness=(steadiness := Stability()))
    estimator = tracker.estimator
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            seen, started = sample.observe() if sample.observe else None, time.perf_counter()
            found = _poses(tracker.observe, seen) if seen else []
            evaluation.seconds[sample.name] = time.perf_counter() - started
            place = (seen.fixed_from_camera if seen else None) or Pose.identity()
            in_camera = [one.seen_from(place.inverse()) for one in found]
            # A pose is followed relative to its truth, or else in the frame that it is given in.
            is_scored = bool(sample.truths or not objects) or sample.is_complete is not False
            threads = [
                (row.truth.key, row.known.name, row.detection, row.truth.pose.inverse())
                for row in (evaluation.add(sample, in_camera) if is_scored else ())
            ]
            if not objects:
                chosen = (
                    one
                    for one in in_camera
                    if (one.object, one.instance) == (main, tracker.targets.get(main))
                )
                threads = [(main, main, next(chosen, None), place)]
            for thread, name, one, frame in threads:
                body, moment = (
                    estimator.body(name),
                    TrajectoryPoint(sample.name, sample.stamp / 1e9),
                )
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
