"""Labelling a bag that has no true poses."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.errors import CameraError, ImageError, SettingsError, TransformError
from afpose_core.files.outputs import check_output, move_into_place, resumable_work
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.labelling.run import WRITES, Labeller
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.observation import Observation
from afpose_ros.bags.playback import Playback, Played
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.topics import Sources
from afpose_ros.frames import read_frame
from afpose_ros.messages import frame_name

logger = logging.getLogger(__name__)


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
    overwrite: bool


def run_label(job: LabelJob, estimator: PoseEstimator) -> dict[str, int]:
    inputs, fixed_frame = [job.bag, estimator.model.folder], frame_name(job.sources.fixed_frame)
    check_output(job.out, overwrite=job.overwrite, inputs=inputs)
    known = _labelled_object(estimator, job.name)
    with open_bag(job.bag) as bag:
        playback = Playback(bag, [job.sources], frames=[fixed_frame])
        playback.require_placed(fixed_frame)
        has_depth = any(one.depth for one in playback.cameras.values())
        if not has_depth and (estimator.needs_depth or not (fixed_frame or job.board)):
            need = (
                ""
                if estimator.needs_depth
                else ", or the camera's motion from --fixed-frame or --board"
            )
            raise bag.error(f"has no depth images, and this model's labels need depth{need}")
        frames = _Frames(playback, fixed_frame, job.every)
        inpainter = LocalInpainter() if job.board and job.erase else None
        labeller = Labeller(
            estimator, known, frames, playback.total, job.test_share, job.board, inpainter
        )
        facts = (
            *(job.sources, job.board, job.erase, job.every, job.test_share, playback.total),
            *(estimator.model.manifest, estimator.threshold, known.name, known.mesh.vertices.sum()),
        )
        identity = {"bag": str(job.bag.resolve())}
        identity["settings"] = hashlib.sha256(repr(facts).encode()).hexdigest()
        with resumable_work(
            job.out, identity, overwrite=job.overwrite, inputs=inputs, writes=WRITES
        ) as folder:
            counts = labeller.run(folder)
            move_into_place(folder / "dataset", job.out, overwrite=job.overwrite)
    return counts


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


@dataclass
class _Frames:
    """A frame that TF cannot place is still read. Each kind of fault is told once."""

    playback: Playback
    fixed_frame: str
    every: int
    faults: set[str] = field(default_factory=set)

    def __call__(self) -> Iterator[tuple[int, Callable[[], Observation | None]]]:
        for played in self.playback.frames():
            if played.number % self.every == 0:
                yield played.number, partial(self._read, played)

    def _read(self, played: Played) -> Observation | None:
        transforms = self.playback.transforms
        try:
            with suppress(TransformError):
                return read_frame(
                    played.require(), transforms, fixed_frame=self.fixed_frame
                ).observation
            return read_frame(played.require(), transforms).observation
        except (ImageError, CameraError) as error:
            if str(error) not in self.faults:
                self.faults.add(str(error))
                logger.warning("%s is left out, with any like it: %s", played.name, error)
            return None
