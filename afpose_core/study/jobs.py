"""One model of the study: its training and its tests. A job runs wherever Dask puts it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afpose_core.datasets import Dataset
from afpose_core.datasets.loading import load_every_split
from afpose_core.drawing.figures import figure
from afpose_core.errors import SettingsError
from afpose_core.evaluation.audit.attention import Attention, earliest_maps, evenly, frame_regions
from afpose_core.evaluation.evaluate import evaluate_dataset
from afpose_core.files.documents import read_json, write_json
from afpose_core.files.images import write_image
from afpose_core.files.outputs import staged_output
from afpose_core.geometry.board import Board
from afpose_core.inference.detection import best_detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.markers.boards.survey import posed_frames
from afpose_core.saliency import POSE_TASKS
from afpose_core.saliency.explainer import Explainer
from afpose_core.training.settings import Settings

SALIENCY_FRAMES = 60
# Each row of the study's tables: its recipe, and the frames that it trains on.
VARIANTS = {
    "original": ("paper", "original"),
    "marker-free": ("paper", "marker-free"),
    "robust": ("robust", "original"),
}


@dataclass(frozen=True)
class StudyJob:
    """Frames are named by their paths within a dataset, without the suffix.

    There is a `split_rule` if the dataset has no splits, and afpose divided it.
    """

    variant: str
    fold: int
    roots: dict[str, Path]
    object_id: int
    train: frozenset[str]
    test: frozenset[str]
    board: Board | None
    settings: Settings
    seed: int
    folder: Path
    model: Path | None = None
    split_rule: str | None = None

    @property
    def result_path(self) -> Path:
        return self.folder / "result.json"

    @property
    def figure_path(self) -> Path:
        return self.folder / "maps.png"


def frame_names(dataset: Dataset) -> list[str]:
    return [
        f.image_path.relative_to(dataset.root).with_suffix("").as_posix() for f in dataset.frames
    ]


def run_job(job: StudyJob) -> dict[str, Any]:
    """Do what is left of a job. Training resumes from its checkpoint."""
    if job.result_path.exists():
        return read_json(job.result_path)
    datasets = {k: load_every_split(root, objects=[job.object_id]) for k, root in job.roots.items()}
    recipe, frames = VARIANTS[job.variant]
    model = job.model or job.folder / "model"
    if job.model is None and not model.exists():
        _train(recipe, _subset(datasets[frames], job, "train"), job)
    estimator = PoseEstimator.load(model)
    known = datasets["original"].objects[job.object_id]
    if known.name not in estimator.model.manifest.names:
        raise SettingsError(f"the model {model} does not know {known.name}")
    tests = {name: _subset(dataset, job, "test") for name, dataset in datasets.items()}
    attention = _attention(estimator, tests[frames], job)
    result = {
        "variant": job.variant,
        "fold": job.fold,
        "training": estimator.model.manifest.training,
        "tested_on": {name: _scores(estimator, dataset) for name, dataset in tests.items()},
        "region_scores": attention.mean_scores(),
    }
    job.folder.mkdir(parents=True, exist_ok=True)
    if pictures := [(f"{job.variant}: {caption}", x) for caption, x in attention.pictures()]:
        write_image(job.figure_path, figure(pictures, columns=2, width=400))
    with staged_output(job.result_path, overwrite=True) as staged:
        write_json(staged, result)
    return result


def _subset(dataset: Dataset, job: StudyJob, split: str) -> Dataset:
    names = job.train if split == "train" else job.test
    frames = tuple(
        replace(frame, is_split_derived=job.split_rule is not None)
        for frame, name in zip(dataset.frames, frame_names(dataset), strict=True)
        if name in names
    )
    return replace(dataset, split=split, frames=frames)


def _scores(estimator: PoseEstimator, dataset: Dataset) -> dict[str, Any]:
    summary = evaluate_dataset(estimator.locate, dataset).summary()
    del summary["frame_records"]
    return summary


def _train(recipe: str, dataset: Dataset, job: StudyJob) -> None:
    from afpose_core.training.recipes.paper import train_paper
    from afpose_core.training.recipes.robust import train_robust
    from afpose_core.training.recipes.run import TrainingJob

    train = train_paper if recipe == "paper" else train_robust
    train(dataset, TrainingJob(job.folder / "model", job.settings, job.seed))


def _attention(estimator: PoseEstimator, dataset: Dataset, job: StudyJob) -> Attention:
    attention, explainer = Attention(), Explainer(estimator)
    for frame, pose in evenly(posed_frames(dataset.frames, job.object_id), SALIENCY_FRAMES):
        image = frame.read_image()
        found = estimator.estimate(image, frame.camera)
        if best := best_detection(found, dataset.objects[job.object_id].name):
            maps = earliest_maps(explainer, image, frame.camera, best, POSE_TASKS)
            attention.add(maps, frame_regions(dataset, frame, pose, job.board))
    return attention
