"""Running an estimator over labelled frames, one by one or as a stream."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from afpose_core.datasets import Dataset, KnownObject
from afpose_core.drawing.overlay import draw_detections
from afpose_core.errors import NoDepthError
from afpose_core.evaluation.datasets.samples import dataset_samples, read_targets, scored_objects
from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.scoring.misses import NO_POSE
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.evaluation.scoring.stability import Stability, TrajectoryPoint
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.inference.findings import Findings
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar
from afpose_core.tracking.tracker import Tracker

NO_DEPTH = "the frame has no depth, which this model needs"
NO_TRANSFORM = "TF has no transform to the fixed frame at that time"

Estimate = Callable[[Observation], Findings | list[Detection]]
"""An estimator's `locate`, or its `detect` if the reasons for misses are not wanted."""


def evaluate_dataset(estimate: Estimate, dataset: Dataset, *, depth: bool = False) -> Evaluation:
    samples = dataset_samples(dataset, depth=depth, targets=read_targets(dataset))
    objects, total = scored_objects(dataset), len(dataset.frames)
    evaluation = evaluate_samples(estimate, samples, objects, total=total)
    return replace(evaluation, split_rule=dataset.split_rule)


def evaluate_samples(
    estimate: Estimate, samples: Iterable[Sample], objects: Mapping[str, KnownObject], *, total: int
) -> Evaluation:
    """Estimate each frame by itself, with no tracking."""
    evaluation = Evaluation(objects)
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            if sample.observe is not None:
                observation, started = sample.observe(), time.perf_counter()
                detections, why = _estimated(estimate, observation)
                evaluation.seconds[sample.name] = time.perf_counter() - started
                evaluation.add(sample, detections, why)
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
    evaluation = Evaluation(objects, stability=(stability := Stability()))
    estimator = tracker.estimator
    with progress_bar("evaluate", total=total) as bar:
        for sample in samples:
            seen, started = sample.observe() if sample.observe else None, time.perf_counter()
            found, why = _tracked(tracker, seen)
            evaluation.seconds[sample.name] = time.perf_counter() - started
            fixed_from_camera = (seen.fixed_from_camera if seen else None) or Pose.identity()
            found = [one.seen_from(fixed_from_camera.inverse()) for one in found]
            # Frames of a bag that have no truth keep the tracks alive, and are not scored.
            is_scored = bool(sample.truths or not objects) or sample.is_complete is not False
            # A pose is followed relative to its truth, or else in the frame that it is given in.
            followed = [
                (row.truth.key, row.known.name, row.detection, row.truth.pose.inverse())
                for row in (evaluation.add(sample, found, why) if is_scored else ())
            ]
            if not objects:
                followed = [
                    (main, main, target := _target(tracker, found, main), fixed_from_camera)
                ]
                evaluation.miss_reasons += [why] * (target is None)
            for key, name, one, frame in followed:
                body, point = estimator.body(name), TrajectoryPoint(sample.name, sample.stamp / 1e9)
                if one is not None:
                    pose = body.centred(frame @ one.pose)
                    point = replace(point, instance=one.instance, pose=pose)
                badness, event = stability.add(key, body, point)
                if badness and seen:
                    shown = seen.image, seen.camera, found, estimator.model.manifest
                    draw = partial(draw_detections, *shown)
                    evaluation.worst_moments.offer(badness, f"{event}: {sample.name}", draw)
            bar.update()
    return evaluation


def _estimated(estimate: Estimate, seen: Observation) -> tuple[list[Detection], Findings | str]:
    """Return a frame's detections, and what explains any miss."""
    try:
        found = estimate(seen)
    except NoDepthError:
        return [], NO_DEPTH
    return (found.detections, found) if isinstance(found, Findings) else (found, NO_POSE)


def _tracked(tracker: Tracker, seen: Observation | None) -> tuple[list[Detection], str]:
    """Return a frame's detections, and the reason for any miss."""
    if seen is None:
        return [], NO_TRANSFORM
    try:
        return tracker.observe(seen), tracker.reason or NO_POSE
    except NoDepthError:
        return [], NO_DEPTH


def _target(tracker: Tracker, found: Sequence[Detection], name: str) -> Detection | None:
    """Return the instance that the node would publish on `~/pose`."""
    target = name, tracker.targets.get(name)
    return next((one for one in found if (one.object, one.instance) == target), None)
