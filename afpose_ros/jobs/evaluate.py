"""Scoring a model, or poses that were recorded, on a dataset or a bag."""

import multiprocessing
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from afpose_core.datasets import KnownObject
from afpose_core.datasets.parts import load_part
from afpose_core.errors import (
    AfposeError,
    BagError,
    CameraError,
    ImageError,
    SettingsError,
    TransformError,
)
from afpose_core.evaluation.datasets.naming import dataset_for_model
from afpose_core.evaluation.datasets.samples import dataset_samples, read_targets, scored_objects
from afpose_core.evaluation.evaluate import evaluate_samples, evaluate_stream
from afpose_core.evaluation.gates.baselines import Baseline
from afpose_core.evaluation.gates.requirements import Requirement, judge
from afpose_core.evaluation.reports.writing import write_report
from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.extras import require_extra
from afpose_core.files.outputs import check_output, staged_output
from afpose_core.geometry import Mesh
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.storage import SavedModel
from afpose_core.tracking.tracker import Tracker
from afpose_ros.bags.paths import is_bag
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.recording import Recording, truth_candidates
from afpose_ros.bags.topics import Sources
from afpose_ros.cameras import Optics
from afpose_ros.jobs.estimators import build_estimator, given_mesh
from afpose_ros.jobs.recorded_poses import score_recorded
from afpose_ros.messages import frame_name
from afpose_ros.parameters.groups import EstimatorParameters
from afpose_ros.parameters.jobs import EvaluateParameters


@dataclass(frozen=True)
class EvaluateJob:
    """With an `estimate_topic` in `sources`, no model is run, and one serves only for its mesh."""

    data: Sequence[Path]
    model: Path | None = None
    objects: Sequence[str] = ()
    split: str = "test"
    mesh: Path | None = None
    units: str | None = None
    symmetry: Sequence[str] = ()
    sources: Sources = field(default_factory=Sources)
    estimator: EstimatorParameters = field(default_factory=EstimatorParameters)
    use_mesh: bool = True
    track: bool = False
    use_truth: bool = True
    targets: Path | None = None
    requirements: Sequence[Requirement] = ()
    baseline: Baseline | None = None
    scheduler: str | None = None
    workers: int = 1
    out: Path | None = None
    overwrite: bool = False

    @classmethod
    def from_parameters(cls, parameters: EvaluateParameters) -> Self:
        return cls(
            data=[parameters.bag] if parameters.bag else [],
            model=parameters.model,
            objects=parameters.object,
            split=parameters.split,
            mesh=parameters.mesh,
            units=parameters.units,
            symmetry=parameters.symmetry,
            sources=Sources.from_parameters(parameters),
            estimator=EstimatorParameters.shared_with(parameters),
            use_mesh=parameters.use_mesh,
            track=parameters.track,
            use_truth=parameters.use_truth,
            targets=parameters.targets,
            out=parameters.out,
            overwrite=parameters.overwrite,
        )

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (*self.data, self.model, self.mesh) if path is not None]


def run_evaluate(job: EvaluateJob) -> dict[str, Any]:
    """Score every frame, write the report if there is an `out`, and return the summary."""
    if not job.data or (job.model is None and not job.sources.estimate_topic):
        raise SettingsError("give a model and a dataset or bag, or a bag and --estimate-topic")
    if job.out is not None:
        check_output(job.out, overwrite=job.overwrite, inputs=job.inputs)
    if all(map(is_bag, job.data)):
        if job.targets:
            raise SettingsError("--targets is for a dataset, and not for a bag")
        return finish(job, _evaluate_bag(job) if len(job.data) == 1 else _evaluate_bags(job))
    root = next(path for path in job.data if not is_bag(path))
    if len(job.data) > 1:
        raise SettingsError(f"{root} is not a bag, and only bags can be scored several at once")
    if job.sources.estimate_topic or job.mesh or job.sources.fixed_frame or not job.use_truth:
        raise SettingsError(
            f"{root} is not a bag, so --estimate-topic, --mesh, --fixed-frame and --no-truth "
            "do not apply"
        )
    if job.sources.camera.depth_unit or job.sources.camera.depth_camera:
        raise SettingsError(
            "--depth-unit and --depth-camera are for a bag: a dataset states its own depth_scale"
        )
    model = SavedModel.load(job.model or "")
    dataset = dataset_for_model(
        root, model.manifest, split=job.split, objects=job.objects, with_empty_frames=True
    )
    estimator = _estimator(job, model, dataset.objects.values())
    samples = dataset_samples(
        dataset,
        depth=job.sources.depth,
        targets=read_targets(dataset, job.targets),
        complete_truth=job.sources.complete_truth is not False,
    )
    evaluation = _run(job, estimator, samples, scored_objects(dataset), len(dataset.frames))
    evaluation.split_rule = dataset.split_rule
    return finish(job, evaluation)


def finish(job: EvaluateJob, evaluation: Evaluation) -> dict[str, Any]:
    """Judge an evaluation, and write its report even if the gate cannot be judged."""
    evaluation.complete_truth = job.sources.complete_truth is not False
    summary = evaluation.summary()
    try:
        if job.requirements or job.baseline or evaluation.failed_bags:
            summary["gate"] = judge(summary, job.requirements, job.baseline)
    finally:
        if job.out is not None:
            names = [path.resolve().name for path in (job.model, *job.data[:1]) if path]
            title = " on ".join(names) + f" and {len(job.data) - 1} more" * (len(job.data) > 1)
            with staged_output(job.out, overwrite=job.overwrite, inputs=job.inputs) as staged:
                write_report(staged, evaluation, summary, title or "live poses")
    return summary


def _run(
    job: EvaluateJob,
    estimator: PoseEstimator,
    samples: Iterable[Sample],
    objects: Mapping[str, KnownObject],
    total: int,
) -> Evaluation:
    if job.track or job.sources.fixed_frame or not objects:
        main = _object_name(job, estimator.model) if not objects else ""
        return evaluate_stream(Tracker(estimator), samples, objects, total=total, main=main)
    return evaluate_samples(estimator.locate, samples, objects, total=total)


def _object_name(job: EvaluateJob, model: SavedModel) -> str:
    if len(job.objects) > 1:
        raise SettingsError("a bag is scored for one object at a time")
    names, wanted = model.manifest.names, job.objects[0] if job.objects else ""
    # A bag has no object ids, but the command that works on its dataset should work on it too.
    is_id = wanted.isdecimal() and len(names) == 1
    return model.manifest.record(names[0] if not wanted or is_id else wanted).name


def scored_object(job: EvaluateJob) -> KnownObject:
    """Return the one object of a recording, from the model and the mesh, whichever are given."""
    wanted, symmetry = job.objects[0] if job.objects else None, job.symmetry or ("none",)
    if job.model is None:
        if job.mesh is None:
            raise SettingsError("scoring needs the object's mesh: give --mesh and --units")
        return load_part(job.mesh, units=job.units, name=wanted, symmetry=symmetry)
    model = SavedModel.load(job.model)
    number = int(wanted) if wanted and wanted.isdecimal() else None
    record = model.manifest.record(_object_name(job, model))
    path, units = (job.mesh, job.units) if job.mesh else (model.mesh_path(record.name), "m")
    if job.mesh is None and not path.is_file():
        raise SettingsError(f"the model {job.model} has no mesh: give --mesh and --units")
    known = load_part(path, units=units, name=record.name, symmetry=symmetry, object_id=number or 1)
    record.check_mesh(known.mesh)
    return known if job.symmetry else replace(known, symmetries=record.symmetries.as_symmetries())


def _estimator(job: EvaluateJob, model: SavedModel, scored: Iterable[KnownObject]) -> PoseEstimator:
    """Load the model, and lend it the meshes that it is scored with where it holds none."""
    if model.manifest.detector is None and not job.sources.depth:
        raise SettingsError(f"{model.folder} has no networks, and needs depth: add --depth")
    lent: dict[str, Mesh | None] = {
        x.name: x.mesh for x in scored if not model.mesh_path(x.name).is_file()
    }
    if job.mesh and not lent:
        lent = given_mesh(model, job.mesh, job.units, _object_name(job, model))
    meshes = lent if job.use_mesh else dict.fromkeys(model.manifest.names)
    return build_estimator(model, job.estimator, meshes)


def _evaluate_bag(job: EvaluateJob) -> Evaluation:
    sources = job.sources
    with open_bag(job.data[0]) as bag:
        named = sources.truth_topics or sources.truth_frames or sources.estimate_topic
        if named and not job.use_truth:
            raise SettingsError("--no-truth cannot go with a truth, or with --estimate-topic")
        known = scored_object(job) if named or (job.use_truth and truth_candidates(bag)) else None
        recording = Recording(
            bag, sources, known.name if known else None, known.mesh.centre if known else None
        )
        playback = recording.playback
        if sources.depth and not playback.cameras[recording.image_topic].depth:
            raise bag.error("has no depth images")
        if known and recording.estimate_topic:
            evaluation = _score_topic(job, recording, recording.estimate_topic, known)
        else:
            estimator = _estimator(job, SavedModel.load(job.model or ""), [known] if known else [])
            pairs = _counted(recording, every_frame=job.track or bool(sources.fixed_frame))
            samples, objects = (sample for sample, _ in pairs), {known.name: known} if known else {}
            evaluation = _run(job, estimator, samples, objects, playback.total)
    evaluation.counts.update(recording.counts)
    evaluation.complete_truth = sources.complete_truth is not False
    evaluation.truth = ", ".join(recording.truths) or None
    # Drawing the worst frames now lets the result travel from a worker.
    evaluation.worst.pictures()
    evaluation.worst_moments.pictures()
    return evaluation


def _counted(recording: Recording, *, every_frame: bool = False) -> Iterator[tuple[Sample, Optics]]:
    """Yield a recording's samples, and count those that have their image, TF and every truth."""
    recording.counts.update(frames_recorded=recording.playback.total, frames_judged=0)
    for sample, optics in recording.samples(every_frame=every_frame):
        has_every_truth = len(sample.truths) == len(recording.truths)
        recording.counts["frames_judged"] += has_every_truth and sample.observe is not None
        yield sample, optics


def _score_topic(
    job: EvaluateJob, recording: Recording, topic: str, known: KnownObject
) -> Evaluation:
    if job.track or job.sources.fixed_frame:
        raise SettingsError(
            "--track and --fixed-frame run the model, and --estimate-topic does not"
        )
    playback = recording.playback
    frames = (
        (sample, frame_name(optics.frame_id), optics.frame_from_camera)
        for sample, optics in _counted(recording)
    )
    times = sorted(entry.time for entry in playback.entries[recording.image_topic])
    recorded = playback.poses[topic], playback.transforms
    return score_recorded(frames, times, *recorded, known, recording.tolerance)


def _evaluation_or_fault(job: EvaluateJob) -> Evaluation | AfposeError:
    """Return, and do not raise, a fault of this one bag, so that the others are still scored."""
    try:
        return _evaluate_bag(job)
    except (BagError, CameraError, ImageError, TransformError) as error:
        return error


def _scored_apart(
    jobs: Sequence[EvaluateJob], whole: EvaluateJob
) -> list[Evaluation | AfposeError]:
    if whole.scheduler:
        require_extra("study", "--scheduler")
        from afpose_core.study.cluster import connect, run_all

        with connect(whole.scheduler, whole.workers) as client:
            return run_all(client, _evaluation_or_fault, jobs, "bags are scored")
    if whole.workers == 1:
        return [_evaluation_or_fault(job) for job in jobs]
    with ProcessPoolExecutor(whole.workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(_evaluation_or_fault, jobs))


def _evaluate_bags(job: EvaluateJob) -> Evaluation:
    """Score each bag on a worker of its own. Raise a fault only if no bag can be scored."""
    paths = list(dict.fromkeys(path.resolve() for path in job.data))
    if missing := next((path for path in paths if not path.exists()), None):
        raise BagError(f"the bag {missing} does not exist")
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    whole = replace(
        job, model=job.model and job.model.resolve(), mesh=job.mesh and job.mesh.resolve()
    )
    results = _scored_apart([replace(whole, data=[path]) for path in paths], job)
    scored = [one for one in results if isinstance(one, Evaluation)]
    evaluation = Evaluation(next((one.objects for one in scored if one.objects), {}))
    for path, result in zip(paths, results, strict=True):
        name = path.relative_to(shared).as_posix()
        if isinstance(result, Evaluation):
            evaluation.merge(result, name)
        elif scored:
            evaluation.failed_bags[name] = " ".join(str(result).split())
        else:
            raise result
    return evaluation
