"""Labelling a bag that has no true poses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.outputs import check_output, move_into_place, resumable_work
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.labelling.run import WRITES, Labeller
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_ros.bags.playback import Playback
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.topics import Sources
from afpose_ros.jobs.observations import BagObservations
from afpose_ros.messages import frame_name


@dataclass(frozen=True)
class LabelJob:
    bag: Path
    out: Path
    name: str | None
    sources: Sources
    board: PrintedBoard | None
    erase: bool
    every: int
    test_share: float
    contours: bool
    overwrite: bool


def run_label(job: LabelJob, estimator: PoseEstimator) -> dict[str, int]:
    inputs = [job.bag, estimator.model.folder]
    check_output(job.out, overwrite=job.overwrite, inputs=inputs)
    known = _labelled_object(estimator, job.name)
    with opened_recording(job.bag, job.sources, job.board, estimator.needs_depth) as frames:
        labeller = Labeller(
            estimator,
            known,
            play=frames.play,
            total=frames.playback.total,
            every=job.every,
            test_share=job.test_share,
            board=job.board,
            inpainter=LocalInpainter() if job.board and job.erase else None,
        )
        options = job.sources, job.board, job.erase, job.every, job.test_share, job.contours
        identity = {
            "bag": fingerprint(job.bag),
            "model": fingerprint(estimator.model.folder),
            "mesh": known.fingerprint(),
            "calibration": frames.calibration_fingerprint(),
            "settings": fingerprint(options, estimator.threshold),
        }
        with resumable_work(
            job.out, identity, overwrite=job.overwrite, inputs=inputs, writes=WRITES
        ) as folder:
            counts = labeller.run(folder)
            move_into_place(folder / "dataset", job.out, overwrite=job.overwrite)
    return counts


@contextmanager
def opened_recording(
    path: Path, sources: Sources, board: PrintedBoard | None, needs_depth: bool = False
) -> Iterator[BagObservations]:
    """Open a bag, unless nothing in it could verify a label."""
    fixed_frame = frame_name(sources.fixed_frame)
    with open_bag(path) as bag:
        playback = Playback(bag, [sources], frames=[fixed_frame])
        playback.require_placed(fixed_frame)
        frames = BagObservations(playback, fixed_frame)
        if not frames.has_depth and (needs_depth or not (fixed_frame or board)):
            motion = "" if needs_depth else ", or the camera's motion from --fixed-frame or --board"
            raise bag.error(f"has no depth images, and this model's labels need depth{motion}")
        yield frames


def _labelled_object(estimator: PoseEstimator, name: str | None) -> KnownObject:
    model = estimator.model
    if not estimator.can_follow:
        raise SettingsError(f"{model.folder} has no refiner, so it cannot verify its poses")
    if name is None and len(model.manifest.names) > 1:
        raise SettingsError(
            f"say with --object which of {', '.join(model.manifest.names)} to label"
        )
    body = estimator.body(model.manifest.record(name or model.manifest.names[0]).name)
    if body.mesh is None:
        raise SettingsError(f"the model {model.folder} has no mesh: give --mesh and --units")
    path = model.mesh_path(body.name)
    return KnownObject(1, body.name, body.mesh, path, body.diameter, body.symmetries)
