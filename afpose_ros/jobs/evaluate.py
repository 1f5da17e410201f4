"""Scoring a model, or poses that were recorded, on a dataset or a bag."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from afpose_core.datasets import KnownObject
from afpose_core.datasets.parts import load_part
from afpose_core.errors import SettingsError
from afpose_core.evaluation.evaluate import (
    Evaluation,
    dataset_for_model,
    evaluate_dataset,
    evaluate_samples,
)
from afpose_core.evaluation.reports import write_report
from afpose_core.evaluation.scoring import Sample
from afpose_core.files.outputs import check_output, staged_output
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import MIN_SCORE, PoseEstimator
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_ros.bags.reading import is_bag, open_bag
from afpose_ros.bags.recording import Recording, Sources
from afpose_ros.messages import SECOND, pose_from_parts, stamp_ns
from afpose_ros.transforms import Transforms, frame_name


@dataclass(frozen=True)
class EvaluateJob:
    """With an `estimate_topic` in `sources`, no model is run, and one serves only for its mesh."""

    data: Path | None
    model: Path | None = None
    objects: Sequence[str] = ()
    split: str = "test"
    mesh: Path | None = None
    units: str | None = None
    symmetry: Sequence[str] = ()
    sources: Sources = field(default_factory=Sources)
    runtime: Runtime = field(default_factory=Runtime)
    min_score: float = MIN_SCORE
    out: Path | None = None
    overwrite: bool = False

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (self.data, self.model, self.mesh) if path is not None]


def run_evaluate(job: EvaluateJob) -> dict[str, Any]:
    """Score every frame, write the report if there is an `out`, and return the summary."""
    if job.data is None or (job.model is None and not job.sources.estimate_topic):
        raise SettingsError("give a model and a dataset or bag, or a bag and --estimate-topic")
    if job.out is not None:
        check_output(job.out, overwrite=job.overwrite, inputs=job.inputs)
    if is_bag(job.data):
        return finish(job, _evaluate_bag(job, job.data))
    if job.sources.estimate_topic or job.mesh:
        raise SettingsError(f"{job.data} is not a bag, so --estimate-topic and --mesh do not apply")
    estimator = _estimator(job)
    manifest = estimator.model.manifest
    dataset = dataset_for_model(job.data, manifest, split=job.split, objects=job.objects)
    return finish(job, evaluate_dataset(estimator.estimate, dataset))


def finish(job: EvaluateJob, evaluation: Evaluation) -> dict[str, Any]:
    if job.out is not None:
        with staged_output(job.out, overwrite=job.overwrite, inputs=job.inputs) as staged:
            write_report(staged, evaluation)
    return evaluation.summary()


def scored_object(job: EvaluateJob) -> KnownObject:
    """Return the one object of a recording, from the model and the mesh, whichever are given."""
    if len(job.objects) > 1:
        raise SettingsError("a bag is scored for one object at a time")
    wanted, symmetry = job.objects[0] if job.objects else None, job.symmetry or ("none",)
    if job.model is None:
        if job.mesh is None:
            raise SettingsError("scoring needs the object's mesh: give --mesh and --units")
        return load_part(job.mesh, units=job.units, name=wanted, symmetry=symmetry)
    model = SavedModel.load(job.model)
    names, number = model.manifest.names, int(wanted) if wanted and wanted.isdecimal() else None
    # A bag has no object ids, but the command that works on its dataset should work on it too.
    record = model.manifest.record(
        names[0] if not wanted or (number and len(names) == 1) else wanted
    )
    path, units = (job.mesh, job.units) if job.mesh else (model.mesh_path(record.name), "m")
    if job.mesh is None and not path.is_file():
        raise SettingsError(f"the model {job.model} has no mesh: give --mesh and --units")
    known = load_part(path, units=units, name=record.name, symmetry=symmetry, object_id=number or 1)
    if not 0.8 < known.diameter / (record.diameter_m or known.diameter) < 1.25:
        raise SettingsError(
            f"{path} is {known.diameter * 1000:.0f} mm across, but the model's {record.name} is "
            f"{record.known_diameter * 1000:.0f} mm: check --mesh and --units"
        )
    return known if job.symmetry else replace(known, symmetries=record.symmetries.as_symmetries())


def score_recorded(
    frames: Iterable[tuple[Sample, str]],
    stamps: Sequence[int],
    estimates: Iterable[Any],
    transforms: Transforms,
    known: KnownObject,
    tolerance: float,
) -> Evaluation:
    """Score `PoseStamped` messages. Each belongs to the nearest of all frames' sorted `stamps`."""
    by_frame: dict[int, Any] = {}
    for estimate in estimates if stamps else ():
        stamp = stamp_ns(estimate)
        index = bisect_left(stamps, stamp)
        nearest = min(stamps[max(index - 1, 0) : index + 1], key=lambda one: abs(one - stamp))
        gap = (
            abs(stamp_ns(by_frame[nearest]) - nearest)
            if nearest in by_frame
            else tolerance * SECOND
        )
        if abs(stamp - nearest) <= gap:
            by_frame[nearest] = estimate
    evaluation = Evaluation({known.name: known})
    for sample, frame in frames:
        detections = []
        if (estimate := by_frame.get(sample.stamp)) is not None:
            parent = frame_name(estimate.header.frame_id) or frame
            if (link := transforms.lookup(frame, parent, sample.stamp)) is None:
                transforms.require_link(frame, parent)
            else:
                pose = pose_from_parts(estimate.pose.position, estimate.pose.orientation)
                detections.append(Detection(known.name, 1.0, link @ pose))
        evaluation.add(sample, detections)
    return evaluation


def _estimator(job: EvaluateJob) -> PoseEstimator:
    return PoseEstimator.load(job.model or "", runtime=job.runtime, min_score=job.min_score)


def _evaluate_bag(job: EvaluateJob, path: Path) -> Evaluation:
    known = scored_object(job)
    with open_bag(path) as bag:
        recording = Recording(bag, job.sources, known.name)
        topics = [recording.image_topic]
        if recording.estimate_topic:
            stamps = sorted(stamp_ns(message) for _, message in bag.messages(topics))
            recorded = stamps, recording.estimates, recording.transforms
            evaluation = score_recorded(
                recording.samples(), *recorded, known, job.sources.tolerance
            )
        else:
            samples, objects = (sample for sample, _ in recording.samples()), {known.name: known}
            evaluation = evaluate_samples(
                _estimator(job).estimate, samples, objects, total=bag.count(topics)
            )
    evaluation.counts.update(recording.counts)
    return evaluation
