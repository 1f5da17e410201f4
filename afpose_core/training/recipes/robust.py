"""The robust recipe: a locator and a refiner, neither of which can use the scene."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from afpose_core.arrays import Image
from afpose_core.datasets import Dataset, Frame
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.images import read_image, write_image
from afpose_core.geometry import Camera
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.labelling.writing import is_model_labelled
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.storage import SavedModel
from afpose_core.networks.refiner import Refiner
from afpose_core.render.scenery import (
    Scenery,
    photograph_paths,
    shrunk_photograph,
    stock_photographs,
)
from afpose_core.training.locator.patches import Patches, sized_locators
from afpose_core.training.locator.stage import locator_stage
from afpose_core.training.recipes.contact_sheet import contact_sheet
from afpose_core.training.recipes.run import TrainingJob, TrainingRun, training_run
from afpose_core.training.refiner.crops import Crops
from afpose_core.training.refiner.stage import refiner_stage
from afpose_core.training.settings import Settings
from afpose_core.training.synthesis.scenes import Composer
from afpose_core.training.synthesis.subjects import Subject, empty_scenes, subjects_from_dataset
from afpose_core.training.validation.error_measuring import match_cases, measure_errors
from afpose_core.training.validation.hard_cases import HardCases
from afpose_core.training.validation.held_out import HELD_OUT_KEY, held_out_accuracy
from afpose_core.training.validation.precision import survives_bfloat16
from afpose_core.training.validation.renders import PRECISION, ValidationRenders

logger = logging.getLogger(__name__)

MAX_HELD_OUT = 200
PRECISION_FRAMES = 30
SHEET_NAME = "training_images.png"


def train_robust(
    dataset: Dataset, job: TrainingJob, *, backgrounds: Path | None = None
) -> tuple[SavedModel, ValidationRenders]:
    """Train on a dataset's objects, cut out of its frames and rendered from its meshes."""
    paths = photograph_paths(backgrounds) if backgrounds else []
    data = {"recipe": "robust", "dataset": dataset.fingerprint(), "backgrounds": fingerprint(paths)}
    with training_run(job, data, [dataset.root, *paths]) as run:
        training, held_out = hold_out(dataset, job.settings.robust.held_out_share)
        subjects = dataset_subjects(training, job.settings)
        photographs = [*empty_scenes(training), *read_photographs(paths)]
        about = {
            **dataset.description(),
            "held_out": len(held_out.frames),
            "backgrounds": len(paths),
        }
        validation = train_stages(
            run,
            subjects,
            dataset.usual_camera,
            photographs,
            about,
            held_out,
            is_model_labelled=is_model_labelled(dataset.root),
        )
    return SavedModel.load(job.out), validation


def dataset_subjects(training: Dataset, settings: Settings) -> list[Subject]:
    roll = np.radians(settings.detector.augmentation.roll_deg)
    subjects = subjects_from_dataset(training, roll=roll)
    if settings.robust.real_share == 1:
        # A model that has seen no render cannot be judged on renders.
        return [replace(one, renders=not one.cutouts) for one in subjects]
    return subjects


def read_photographs(paths: Iterable[Path]) -> list[Image]:
    return [shrunk_photograph(read_image(path)) for path in paths]


def hold_out(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """Set evenly spaced frames aside, but never an object's only ones."""
    count = min(MAX_HELD_OUT, int(share * len(dataset.frames)))
    aside = [dataset.frames[int((i + 0.5) * len(dataset.frames) / count)] for i in range(count)]
    kept = {one.object_id for f in dataset.frames if f not in aside for one in f.instances}
    aside = [frame for frame in aside if all(one.object_id in kept for one in frame.instances)]
    rest = tuple(frame for frame in dataset.frames if frame not in aside)
    return replace(dataset, frames=rest), replace(dataset, frames=tuple(aside))


def train_stages(
    run: TrainingRun,
    subjects: Sequence[Subject],
    camera: Camera,
    photographs: Sequence[Image],
    about: Mapping[str, object],
    held_out: Dataset | None = None,
    *,
    is_model_labelled: bool = False,
) -> ValidationRenders:
    """Train both networks, measure their errors and save them. Return renders to test them on."""
    robust = run.job.settings.robust
    validation = ValidationRenders.from_subjects(subjects, camera, stock=robust.scenery_stock)
    if run.job.settings.steps == 0:
        manifest = run.adopt([subject.known.name for subject in subjects])
    else:
        manifest = _trained(run, validation, photographs, about)
    meshes = [subject.original.mesh for subject in subjects]
    frames = held_out.frames if held_out else ()
    manifest = with_errors(
        run.save(manifest, meshes),
        validation,
        frames,
        robust.hard_cases,
        is_model_labelled=is_model_labelled,
    )
    training = {key: value for key, value in manifest.training.items() if key != HELD_OUT_KEY}
    if held_out and frames:
        earlier = run.job.start_from
        training[HELD_OUT_KEY] = {
            "model_labelled": is_model_labelled,
            "before": held_out_accuracy(earlier, held_out) if earlier else {},
            "after": held_out_accuracy(run.save(manifest, meshes), held_out),
        }
    manifest = manifest.model_copy(update={"training": training})
    samples = validation.samples(PRECISION_FRAMES, stream=PRECISION)
    renders = (sample.observe() for sample in samples if sample.observe)
    checked = survives_bfloat16(run.save(manifest, meshes), renders)
    run.save(manifest.model_copy(update={"bfloat16_checked": checked}), meshes)
    return validation


def _trained(
    run: TrainingRun,
    validation: ValidationRenders,
    photographs: Sequence[Image],
    about: Mapping[str, object],
) -> Manifest:
    settings, subjects, camera = run.job.settings, validation.composer.subjects, validation.camera
    scenery = Scenery(
        run.job.seed, [*stock_photographs(), *photographs], stock=settings.robust.scenery_stock
    )
    composer = Composer(subjects, scenery, settings.robust)
    locator, patch = sized_locators(subjects, camera, settings)
    patches = Patches.from_locators(composer, locator, patch, camera, settings, photographs)
    refiner = Refiner(len(subjects), settings.refiner.crop_pixels)
    crops = Crops(composer, camera, refiner, settings)
    sheet = contact_sheet(patches, crops, np.random.default_rng(run.job.seed))
    write_image(run.folder / SHEET_NAME, sheet)
    logger.info("Check the training images: %s", run.folder / SHEET_NAME)
    validates = settings.robust.shows_progress
    refining = replace(
        refiner_stage(crops, gets_weights=bool(run.start_from or run.job.pretrained)),
        validate=partial(validation.refiner_accuracy, refiner) if validates else None,
        metric_name="of validation renders pass ADD, with the refiner started near the object",
    )
    locating = replace(
        locator_stage(patches),
        validate=partial(validation.locator_accuracy, patches) if validates else None,
        metric_name="of validation renders have the object as the detector's best proposal",
    )
    share, names = settings.robust.detector_share, [one.known.name for one in subjects]
    run.train(names, (refining, 1 - share), (locating, share))
    return Manifest(
        objects=tuple(
            ObjectRecord.from_known(one.known).model_copy(update={"up": tuple(one.up.tolist())})
            for one in subjects
        ),
        camera=CameraRecord.from_camera(camera),
        detector=locator,
        refiner=refiner,
        training={"recipe": "robust", **about, **run.summary()},
    )


def with_errors(
    model: SavedModel,
    validation: ValidationRenders,
    held_out: Sequence[Frame],
    count: int,
    *,
    is_model_labelled: bool,
) -> Manifest:
    """Return a model's manifest with each object's errors, as `count` hard cases show them."""
    meshes = {name: known.mesh for name, known in validation.objects.items()}
    estimator, records = PoseEstimator(model, meshes=meshes), []
    for subject, record in zip(validation.composer.subjects, model.manifest.objects, strict=True):
        cases, refiner = (
            HardCases(subject, validation, held_out).cases(count),
            estimator.refiners[record.name],
        )
        errors = measure_errors(
            match_cases(refiner, cases, total=count),
            subject,
            refiner,
            is_model_labelled=is_model_labelled,
        )
        if errors is None:
            logger.warning(
                "%s was found too rarely to measure its errors: train for longer", record.name
            )
        records.append(record.model_copy(update={"errors": errors}))
    return model.manifest.model_copy(update={"objects": tuple(records)})
