"""The robust recipe: a detector and a refiner, neither of which can use the scene."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from afpose_core.arrays import Image
from afpose_core.datasets import Dataset, Frame
from afpose_core.files.images import read_image, write_image
from afpose_core.geometry import Camera
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.storage import SavedModel
from afpose_core.networks.inputs import fitted_size
from afpose_core.networks.refiner import Refiner
from afpose_core.observation import Observation
from afpose_core.render.scenery import Scenery, photograph_paths, shrunk_photograph
from afpose_core.training.crops import Crops
from afpose_core.training.detector import detector_architecture, detector_stage
from afpose_core.training.error_measuring import look_at, measure_errors
from afpose_core.training.examples import Example
from afpose_core.training.hard_cases import HardCases
from afpose_core.training.precision_check import survives_bfloat16
from afpose_core.training.refiner import refiner_stage
from afpose_core.training.run import Job, Run, training_run
from afpose_core.training.scenes import DecoupledScenes
from afpose_core.training.subjects import Subject, empty_scenes, subjects_from_dataset

logger = logging.getLogger(__name__)

MAX_HELD_OUT = 200
PRECISION_FRAMES = 30
SHEET_NAME = "training_images.png"


def train_robust(dataset: Dataset, job: Job, *, backgrounds: Path | None = None) -> SavedModel:
    """Train on a dataset's objects, cut out of its frames and rendered from its meshes."""
    paths = photograph_paths(backgrounds) if backgrounds else []
    data = {"recipe": "robust", "dataset": dataset.fingerprint(), "backgrounds": len(paths)}
    with training_run(job, data, [dataset.root, *paths]) as run:
        training, held_out = hold_out(dataset, job.settings.robust.held_out_share)
        roll = np.radians(job.settings.detector.augmentation.roll_deg)
        subjects = subjects_from_dataset(training, roll=roll)
        photographs = [*empty_scenes(training), *read_photographs(paths)]
        about = {
            **dataset.description(),
            "held_out": len(held_out.frames),
            "backgrounds": len(paths),
        }
        train_stages(run, subjects, dataset.usual_camera, photographs, about, held_out.frames)
    return SavedModel.load(job.out)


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
    run: Run,
    subjects: Sequence[Subject],
    camera: Camera,
    photographs: Sequence[Image],
    about: Mapping[str, object],
    held_out: Sequence[Frame] = (),
) -> tuple[SavedModel, DecoupledScenes]:
    """Train both networks, and measure their errors. Return the model and its synthetic scenes."""
    settings, rng = run.job.settings, np.random.default_rng(run.job.seed)
    objects = {subject.known.id: subject.known for subject in subjects}
    distances = [subject.viewpoints.draw(rng)[1] for subject in subjects for _ in range(200)]
    detector = detector_architecture(
        settings.detector, camera, classes=len(objects), typical_depth=float(np.median(distances))
    )
    refiner = Refiner(len(objects), settings.refiner.crop_pixels)
    scenery = Scenery(run.job.seed, photographs, stock=settings.robust.scenery_stock)
    # Drawing at more than twice the detector's resolution would only cost time.
    width, height = fitted_size(camera.known_size, detector.input_size)
    coarse = camera.resized(min(camera.known_size, (2 * width, 2 * height)))
    scenes = DecoupledScenes(subjects, scenery, coarse, settings)
    crops = Crops(subjects, scenery, camera, refiner, settings)
    write_image(run.folder / SHEET_NAME, contact_sheet(scenes, crops, rng))
    logger.info("Check the training images: %s", run.folder / SHEET_NAME)

    if settings.steps == 0:
        manifest = run.adopt([known.name for known in objects.values()])
    else:
        share = settings.robust.detector_share
        run.train(
            (refiner_stage(crops), 1 - share),
            (detector_stage(detector, camera, objects, scenes, settings.detector), share),
        )
        manifest = Manifest(
            objects=tuple(
                ObjectRecord.from_known(one.known).model_copy(update={"up": tuple(one.up.tolist())})
                for one in subjects
            ),
            camera=CameraRecord.from_camera(camera),
            detector=detector,
            refiner=refiner,
            training={"recipe": "robust", **about, **run.summary()},
        )
    meshes = [subject.original.mesh for subject in subjects]
    scenes = replace(scenes, camera=camera)
    manifest = with_errors(run.save(manifest, meshes), scenes, held_out)
    renders = (
        Observation(one.image, camera) for one in fresh_renders(scenes, PRECISION_FRAMES, stream=3)
    )
    checked = survives_bfloat16(run.save(manifest, meshes), renders)
    return run.save(manifest.model_copy(update={"bfloat16_checked": checked}), meshes), scenes


def with_errors(model: SavedModel, scenes: DecoupledScenes, held_out: Sequence[Frame]) -> Manifest:
    """Return a model's manifest with each object's errors, as hard cases show them."""
    meshes = {subject.known.name: subject.original.mesh for subject in scenes.subjects}
    estimator, records = PoseEstimator(model, meshes=meshes), []
    count = scenes.settings.robust.hard_cases
    for subject, record in zip(scenes.subjects, model.manifest.objects, strict=True):
        cases = HardCases(subject, scenes.camera, scenes.scenery, held_out).cases(count)
        refiner = estimator.refiners[record.name]
        errors = measure_errors(look_at(refiner, cases, total=count), subject, refiner.body)
        if errors is None:
            logger.warning(
                "%s was found too rarely to measure its errors: train for longer", record.name
            )
        records.append(record.model_copy(update={"errors": errors}))
    return model.manifest.model_copy(update={"objects": tuple(records)})


def fresh_renders(scenes: DecoupledScenes, count: int, *, stream: int) -> Iterator[Example]:
    """Yield scenes of one unoccluded render each, from seeds that training never uses."""
    robust = scenes.settings.robust.model_copy(update={"real_share": 0, "occlusion_probability": 0})
    clean = replace(scenes, settings=scenes.settings.model_copy(update={"robust": robust}))
    for index in range(count):
        yield clean.compose(np.random.default_rng([index, 0, stream]), 1, margin=0.2)


def contact_sheet(scenes: DecoupledScenes, crops: Crops, rng: np.random.Generator) -> Image:
    size = fitted_size(scenes.camera.known_size, (320, 640))
    wholes = [cv2.resize(scenes(rng).image, size, interpolation=cv2.INTER_AREA) for _ in range(8)]
    squares = [cv2.resize(crops.draw(rng)[0], (128, 128)) for _ in range(40)]
    rows = [np.hstack(wholes[i : i + 4]) for i in (0, 4)]
    rows = [cv2.resize(row, (1280, size[1])) for row in rows]
    return np.vstack(rows + [np.hstack(squares[i : i + 10]) for i in range(0, 40, 10)])
