"""Scoring a model, or poses that were recorded, on a dataset or a bag."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from afpose_core.datasets import KnownObject
from afpose_core.datasets.parts import load_part
from afpose_core.errors import BagError, SettingsError
from afpose_core.evaluation.evaluate import (
    Evaluation,
    dataset_for_model,
    evaluate_dataset,
    evaluate_samples,
)
from afpose_core.evaluation.reports import write_report
from afpose_core.evaluation.scoring import Sample
from afpose_core.files.outputs import check_output, staged_output
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_ros.bags.reading import is_bag, open_bag
from afpose_ros.bags.recording import Recording
from afpose_ros.bags.topics import Sources
from afpose_ros.messages import frame_name, pose_from_parts
from afpose_ros.transforms import Transforms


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
    min_score: float | None = None
    use_mesh: bool = True
    contours: bool = True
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
    model = SavedModel.load(job.model or "")
    dataset = dataset_for_model(job.data, model.manifest, split=job.split, objects=job.objects)
    estimator = _estimator(job, model, dataset.objects.values())
    return finish(job, evaluate_dataset(estimator.detect, dataset, depth=job.sources.depth))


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
    record.check_mesh(known.mesh)
    return known if job.symmetry else replace(known, symmetries=record.symmetries.as_symmetries())


def score_recorded(
    frames: Iterable[tuple[Sample, str, Pose]],
    times: Sequence[int],
    estimates: Iterable[tuple[int, Any]],
    transforms: Transforms,
    known: KnownObject,
    tolerance: int,
) -> Evaluation:
    """Score `PoseStamped` messages. Each belongs to the nearest of all frames' sorted `times`.

    A frame comes with the name of a TF frame, and the camera's place in that.
    """
    by_frame: dict[int, tuple[int, Any]] = {}
    for time, estimate in estimates if times else ():
        index = bisect_left(times, time)
        gap, nearest = min((abs(one - time), one) for one in times[max(index - 1, 0) : index + 1])
        if gap <= by_frame.get(nearest, (tolerance, None))[0]:
            by_frame[nearest] = gap, estimate
    evaluation = Evaluation({known.name: known})
    for sample, frame, frame_from_camera in frames:
        detections = []
        if sample.stamp in by_frame:
            estimate = by_frame[sample.stamp][1]
            parent = frame_name(estimate.header.frame_id) or frame
            if (link := transforms.lookup(frame, parent, sample.stamp, tolerance)) is None:
                transforms.require_link(frame, parent)
            else:
                # An estimate that is no pose at all is a miss.
                with suppress(BagError):
                    pose = pose_from_parts(estimate.pose.position, estimate.pose.orientation)
                    detections.append(
                        Detection(known.name, 1.0, frame_from_camera.inverse() @ link @ pose)
                    )
        evaluation.add(sample, detections)
    return evaluation


def _estimator(job: EvaluateJob, model: SavedModel, scored: Iterable[KnownObject]) -> PoseEstimator:
    """Load the model, and lend it the meshes that it is scored with where it holds none."""
    lent = {one.name: one.mesh for one in scored if not model.mesh_path(one.name).is_file()}
    return PoseEstimator(
        model,
        runtime=job.runtime,
        min_score=job.min_score,
        meshes=lent if job.use_mesh else dict.fromkeys(model.manifest.names),
        contours=job.contours,
    )


def _evaluate_bag(job: EvaluateJob, path: Path) -> Evaluation:
    known = scored_object(job)
    with open_bag(path) as bag:
        recording = Recording(bag, job.sources, known.name, known.mesh.centre)
        playback, topic = recording.playback, recording.image_topic
        if job.sources.depth and not playback.cameras[topic].depth:
            raise bag.error("has no depth images")
        if recording.estimate_topic:
            frames = (
                (sample, frame_name(optics.frame_id), optics.frame_from_camera)
                for sample, optics in recording.samples()
            )
            times = sorted(entry.time for entry in playback.entries[topic])
            recorded = playback.poses[recording.estimate_topic], playback.transforms
            evaluation = score_recorded(frames, times, *recorded, known, recording.tolerance)
        else:
            estimator = _estimator(job, SavedModel.load(job.model or ""), [known])
            samples, objects = (sample for sample, _ in recording.samples()), {known.name: known}
            evaluation = evaluate_samples(estimator.detect, samples, objects, total=playback.total)
    evaluation.counts.update(recording.counts)
    evaluation.truth = recording.truth
    return evaluation
