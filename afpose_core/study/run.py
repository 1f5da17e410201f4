"""The whole study, from a dataset to its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.datasets import Dataset, load_dataset
from afpose_core.datasets.loading import load_every_split
from afpose_core.drawing.figures import figure
from afpose_core.drawing.heatmaps import coloured, full_range
from afpose_core.errors import SettingsError
from afpose_core.files.documents import write_json
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.images import read_image, write_image
from afpose_core.files.outputs import move_into_place, resumable_work
from afpose_core.markers.batch.datasets import MarkedDataset, inpaint_dataset
from afpose_core.markers.batch.reports import board_name, report_path
from afpose_core.markers.boards.board_file import read_board
from afpose_core.markers.boards.survey import marker_density, posed_frames
from afpose_core.markers.removal.cleaning import Inpainter
from afpose_core.models.storage import SavedModel
from afpose_core.study.cluster import connect, run_all
from afpose_core.study.folds import stratified_folds, viewpoint
from afpose_core.study.jobs import VARIANTS, StudyJob, frame_names, run_job
from afpose_core.study.tables import aggregate, study_tables, write_chart
from afpose_core.training.settings import Settings


@dataclass(frozen=True)
class Study:
    """With no `folds`, the dataset's own split is used. `models` replace some of the trainings."""

    root: Path
    objects: Sequence[str]
    out: Path
    settings: Settings = field(default_factory=Settings)
    folds: int | None = None
    seed: int = 0
    models: Mapping[str, Path] = field(default_factory=dict)
    marker_free: Path | None = None
    scheduler: str | None = None
    workers: int = 1
    overwrite: bool = False


def run_study(study: Study, inpainter: Inpainter) -> str:
    """Run or resume a study, and return its tables."""
    dataset = load_every_split(study.root, objects=study.objects)
    _check(study, dataset)
    identity = {
        "dataset": dataset.fingerprint(),
        "settings": study.settings.model_dump(mode="json"),
        "folds": study.folds,
        "seed": study.seed,
        "models": {name: fingerprint(path) for name, path in study.models.items()},
        "marker_free": load_every_split(study.marker_free, objects=study.objects).fingerprint()
        if study.marker_free
        else inpainter.name,
        "splits": [frame_names(one) for one in _own_splits(study)] if study.folds is None else None,
    }
    inputs = [study.root, *study.models.values(), *filter(None, [study.marker_free])]
    with resumable_work(
        study.out, identity, overwrite=study.overwrite, inputs=inputs, writes=["study"]
    ) as work:
        folder = work.resolve() / "study"
        clean = study.marker_free or folder / "marker_free"
        if not clean.exists() and study.marker_free is None:
            inpaint_dataset(
                MarkedDataset(study.root, study.objects), clean, inpainter, overwrite=True
            )
        jobs = _jobs(study, dataset, clean.resolve(), folder)
        with connect(study.scheduler, study.workers) as client:
            results = run_all(client, run_job, jobs, "models are trained and tested")
        tables = _write_results(folder, dataset, jobs, results)
        move_into_place(folder, study.out, overwrite=study.overwrite)
    return tables


def _own_splits(study: Study) -> list[Dataset]:
    return [load_dataset(study.root, split=s, objects=study.objects) for s in ("train", "test")]


def _check(study: Study, dataset: Dataset) -> None:
    if len(dataset.objects) != 1:
        raise SettingsError("a study is of one object: choose it with --object")
    if study.folds is not None and study.models:
        raise SettingsError("a trained model has seen some of every fold: drop --reuse or --folds")
    for name, path in study.models.items():
        if name not in VARIANTS:
            raise SettingsError(f"--reuse takes {', '.join(VARIANTS)}, not {name!r}")
        SavedModel.load(path).manifest.record(next(iter(dataset.objects.values())).name)


def _jobs(study: Study, dataset: Dataset, clean: Path, folder: Path) -> list[StudyJob]:
    (object_id,) = dataset.objects
    in_both = frozenset(frame_names(load_every_split(clean, objects=[object_id])))
    if study.folds is None:
        own = _own_splits(study)
        train, test = (in_both.intersection(frame_names(one)) for one in own)
        splits, split_rule = [(train, test)], own[1].split_rule
    else:
        split_rule = None
        # A frame that the dataset holds twice must not be in two folds.
        distinct = {
            (frame.scene, frame.number, viewpoint(frame).tobytes()): (name, viewpoint(frame))
            for name, frame in zip(frame_names(dataset), dataset.frames, strict=True)
            if name in in_both
        }
        directions = dict(distinct.values())
        folds = stratified_folds(list(directions.values()), study.folds, seed=study.seed)
        names = np.array(list(directions))
        splits = [
            (frozenset(names[folds != k].tolist()), frozenset(names[folds == k].tolist()))
            for k in range(study.folds)
        ]
    scenes = sorted({frame.image_path.parents[1] for frame in dataset.frames})
    paths = (report_path(clean) / board_name(one.relative_to(dataset.root)) for one in scenes)
    boards = [path for path in paths if path.exists()]
    return [
        StudyJob(
            variant=variant,
            fold=fold,
            roots={"original": study.root.resolve(), "marker-free": clean},
            object_id=object_id,
            train=train,
            test=test,
            board=read_board(boards[0]) if boards else None,
            settings=study.settings,
            seed=study.seed,
            folder=folder / f"fold_{fold}" / variant,
            model=study.models[variant].resolve() if variant in study.models else None,
            split_rule=split_rule,
        )
        for fold, (train, test) in enumerate(splits, start=1)
        for variant in VARIANTS
    ]


def _write_results(
    folder: Path, dataset: Dataset, jobs: Sequence[StudyJob], results: Sequence[dict[str, Any]]
) -> str:
    variants, first = aggregate(results), jobs[0]
    tables = study_tables(variants) + (f"\n{first.split_rule}.\n" if first.split_rule else "")
    (folder / "study.md").write_text(tables, encoding="utf-8")
    splits = {job.fold: {"train": sorted(job.train), "test": sorted(job.test)} for job in jobs}
    document = {"variants": variants, "runs": results, "splits": splits}
    write_json(folder / "study.json", document | {"split_rule": first.split_rule})
    write_chart(folder / "study.png", variants)
    panels = [
        ("", read_image(j.figure_path)) for j in jobs if j.fold == 1 and j.figure_path.exists()
    ]
    if first.board is not None:
        density = marker_density(first.board, posed_frames(dataset.frames, first.object_id))
        panels.append(("Marker density", coloured(full_range(density))))
    if panels:
        write_image(folder / "mean_maps.png", figure(panels, columns=2, width=804))
    return tables
