"""Scanning the object in a bag."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from afpose_core.errors import SettingsError
from afpose_core.files.images import write_image
from afpose_core.files.meshes import write_mesh
from afpose_core.files.outputs import check_output, staged_output
from afpose_core.labelling.boards import board_from_camera
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.observation import Observation, ReadFrame
from afpose_core.scanning.picture import scan_picture
from afpose_core.scanning.run import Scan, scan_object
from afpose_ros.bags.playback import Playback
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.topics import Sources
from afpose_ros.jobs.observations import BagObservations
from afpose_ros.messages import frame_name


@dataclass(frozen=True)
class ScanJob:
    bag: Path
    out: Path
    sources: Sources
    board: PrintedBoard | None = None
    at: tuple[float, float] | None = None
    overwrite: bool = False

    @property
    def picture(self) -> Path:
        return self.out.with_suffix(".scan.png")


def run_scan(job: ScanJob) -> Scan:
    """Write the mesh and its picture, and return the scan."""
    if job.out.suffix.lower() != ".ply":
        raise SettingsError(
            f"--out must end in .ply, which holds the colours and what was guessed, not {job.out}"
        )
    for path in (job.out, job.picture):
        check_output(path, overwrite=job.overwrite, inputs=[job.bag])
    fixed_frame = frame_name(job.sources.fixed_frame)
    with (
        staged_output(job.picture, overwrite=job.overwrite) as picture_path,
        staged_output(job.out, overwrite=job.overwrite) as mesh_path,
        open_bag(job.bag) as bag,
    ):
        playback = Playback(bag, [job.sources], frames=[fixed_frame])
        playback.require_placed(fixed_frame)
        if not any(one.depth for one in playback.cameras.values()):
            raise bag.error("has no depth images, and a scan is made of depth")
        frames = BagObservations(playback, fixed_frame)
        reader = frames.play if job.board is None else partial(_on_board, frames, job.board)
        scan = scan_object(
            reader, playback.total, is_placed=bool(fixed_frame or job.board), at=job.at
        )
        first = min(scan.poses)
        seen = next(read() for number, read in frames.play() if number == first)
        assert seen is not None
        write_image(picture_path, scan_picture(scan, first, seen))
        write_mesh(mesh_path, scan.mesh, units="m")
    return scan


def _on_board(frames: BagObservations, board: PrintedBoard) -> Iterator[tuple[int, ReadFrame]]:
    def placed(read: ReadFrame) -> Observation | None:
        seen = read()
        return seen and replace(seen, fixed_from_camera=board_from_camera(board, seen))

    return ((number, partial(placed, read)) for number, read in frames.play())
