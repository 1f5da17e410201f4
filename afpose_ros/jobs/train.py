"""Training on bags that have no true poses: label them, and learn from those labels."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.errors import BagError, DatasetError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.geometry import Camera
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.labelling.sampling import why_not_found
from afpose_core.labelling.writing import SHEET_NAME
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.models.conversions import import_meshes
from afpose_core.models.storage import SavedModel
from afpose_core.render.scenery import photograph_paths
from afpose_core.training.recipes.from_mesh import check_names, train_from_meshes
from afpose_core.training.recipes.from_recordings import Labels, require_enough, train_on_labels
from afpose_core.training.recipes.robust import read_photographs
from afpose_core.training.recipes.run import TrainingJob, training_run
from afpose_core.training.settings import Settings
from afpose_core.training.validation.renders import ValidationRenders
from afpose_ros.bags.topics import Sources
from afpose_ros.jobs.label import LabelJob, opened_recording, run_label

logger = logging.getLogger(__name__)

# Unless told otherwise, a recording is thinned to about this many frames.
USUAL_FRAMES = 200
WRITES = ("labels", "labeller", "labeller.partial")


@dataclass(frozen=True)
class CheckedBag:
    bag: Path
    sources: Sources
    camera: Camera
    has_depth: bool
    every: int
    fingerprint: str


@dataclass(frozen=True)
class MeshStage:
    """How to train the model that labels recordings with no depth. It has a range for each part."""

    views: Sequence[ViewRange]
    settings: Settings


@dataclass(frozen=True)
class RecordingsJob:
    bags: Sequence[Path]
    sources: Sources
    board: PrintedBoard | None
    erase: bool
    every: int | None

    def recordings(self) -> list[CheckedBag]:
        """Check every bag, so that a fault in the last does not wait for the others' labels."""
        recordings = []
        for bag in self.bags:
            with opened_recording(bag, self.sources, self.board) as frames:
                if (
                    seen := next(filter(None, (read() for _, read in frames.play())), None)
                ) is None:
                    raise BagError(f"{bag} has no frame that can be used")
                every = self.every or max(1, round(frames.playback.total / USUAL_FRAMES))
                identity = fingerprint(bag, frames.calibration_fingerprint(), every)
                # With the depth's topic named, it is not announced each time the bag is opened.
                (topics,) = frames.playback.cameras.values()
                depth_topic = None if topics.depth == topics.image else topics.depth
                sources = replace(self.sources, depth_topic=depth_topic)
                camera = seen.camera.as_pinhole()
                recordings.append(
                    CheckedBag(bag, sources, camera, frames.has_depth, every, identity)
                )
        return recordings


def train_from_recordings(
    job: RecordingsJob,
    recordings: Sequence[CheckedBag],
    parts: Sequence[KnownObject],
    training: TrainingJob,
    *,
    backgrounds: Path | None = None,
    from_meshes: MeshStage | None = None,
) -> tuple[SavedModel, ValidationRenders]:
    """Return the model, and renders to test it on.

    The parts are labelled by the model to start from if it knows them all, and else by their
    shapes. Those need depth, so for a recording with none, `from_meshes` trains a model first.
    """
    check_names(parts)
    paths = photograph_paths(backgrounds) if backgrounds else []
    data = {
        "recordings": [one.fingerprint for one in recordings],
        "meshes": [part.fingerprint() for part in parts],
        "labelling": fingerprint(job.sources, job.board, job.erase),
        "backgrounds": fingerprint(paths),
        "views": from_meshes and fingerprint(from_meshes.views),
    }
    inputs = [*job.bags, *(part.mesh_path for part in parts), *paths]
    with training_run(training, data, inputs, writes=WRITES) as run:
        labeller, folder = training.start_from, run.folder / "labeller"
        if from_meshes:
            if not folder.is_dir():
                first = replace(
                    training,
                    out=folder,
                    settings=from_meshes.settings,
                    overwrite=False,
                    include_meshes=True,
                )
                ranges = list(zip(parts, from_meshes.views, strict=True))
                train_from_meshes(ranges, recordings[0].camera, first, backgrounds=backgrounds)
            run.start_from = labeller = SavedModel.load(folder)
        elif labeller is None or not knows(labeller, parts):
            shutil.rmtree(folder, ignore_errors=True)
            labeller = import_meshes(parts, folder)
        estimator = PoseEstimator(labeller, meshes={part.name: part.mesh for part in parts})
        with single_threaded_helpers():
            labelled = []
            for number, part in enumerate(parts, 1):
                stem = run.folder / "labels" / f"part_{number}"
                labelled += _label(job, recordings, part.name, estimator, stem)
        validation = train_on_labels(run, parts, labelled, read_photographs(paths))
    return SavedModel.load(training.out), validation


def knows(model: SavedModel | None, parts: Sequence[KnownObject]) -> bool:
    return model is not None and all(part.name in model.manifest.names for part in parts)


def _label(
    job: RecordingsJob,
    recordings: Sequence[CheckedBag],
    name: str,
    estimator: PoseEstimator,
    stem: Path,
) -> list[Labels]:
    """Label one part in each recording that shows it, unless an earlier run has."""
    labelled, failures = [], []
    for number, recording in enumerate(recordings, 1):
        out = stem.with_name(f"{stem.name}_recording_{number}")
        if not out.is_dir() and (failure := _try_label(job, recording, name, estimator, out)):
            failures.append(f"In {recording.bag}, {failure}")
            continue
        labelled.append(Labels(number, name, out))
        logger.info("Check the outlines of %s: %s", name, out / SHEET_NAME)
    require_enough(name, labelled, failures)
    for failure in failures:
        logger.warning("A recording gives no labels of %s. %s", name, failure)
    return labelled


def _try_label(
    job: RecordingsJob, recording: CheckedBag, name: str, estimator: PoseEstimator, out: Path
) -> str:
    """Write a recording's labels of one part, or return why there are none."""
    with opened_recording(recording.bag, recording.sources, job.board) as frames:
        if reason := why_not_found(estimator, name, frames.play(), frames.playback.total):
            return reason
    labelling = LabelJob(
        bag=recording.bag,
        out=out,
        name=name,
        sources=recording.sources,
        board=job.board,
        erase=job.erase,
        every=recording.every,
        test_share=0,
        contours=True,
        overwrite=False,
    )
    try:
        run_label(labelling, estimator)
    except DatasetError as error:
        return str(error)
    return ""
