"""A copy of a dataset without its markers, in the layout that it came in."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from afpose_core.datasets import Frame
from afpose_core.datasets.bop import BopLayout
from afpose_core.datasets.labels import image_folder, numbered_images
from afpose_core.datasets.loading import find_layout, load_every_split, object_ids
from afpose_core.errors import BoardError, OutputError, SettingsError
from afpose_core.files.images import read_image, write_image
from afpose_core.geometry.board import Board
from afpose_core.markers.board_file import write_board
from afpose_core.markers.cleaning import Inpainter, MarkedFrame, Outcome
from afpose_core.markers.conversion import Task, converting
from afpose_core.markers.sheets import Sheet
from afpose_core.markers.survey import find_board, posed_frames

logger = logging.getLogger(__name__)


class MarkedDataset:
    """The scenes that show some objects, each with its board if one is rigid to an object."""

    def __init__(self, root: Path, objects: Sequence[str] = (), board: Board | None = None) -> None:
        self.root, self.layout, self.given = root, find_layout(root), board
        self._ids = object_ids(root, objects)
        if board is not None and len(self._ids) > 1:
            raise SettingsError(
                "a board file is in one object's frame: name that one with --object"
            )
        # A BOP scene labels all that is in it, and none of that may be painted over.
        everything = isinstance(self.layout, BopLayout)
        self.dataset = load_every_split(root, objects=() if everything else objects)
        self._frames = {frame.image_path: frame for frame in self.dataset.frames}
        self.scenes: dict[Path, list[Frame]] = {
            folder: [] for folder in self.layout.scene_folders() if not objects
        }
        for frame in self.dataset.frames:
            if any(instance.object_id in self._ids for instance in frame.instances):
                self.scenes.setdefault(frame.image_path.parents[1], []).append(frame)
        self.images = {scene: numbered_images(image_folder(scene)) for scene in self.scenes}
        self.total = sum(map(len, self.images.values()))
        self.boards: dict[Path, tuple[int, Board]] = {}

    def tasks(self, output: Path) -> Iterator[Task]:
        for scene, images in self.images.items():
            self._find_board(scene)
            for _, path in sorted(images.items()):
                name = path.relative_to(self.root)
                keep = partial(_store, (output / name).with_suffix(".png"))
                yield Task(str(name), str(name), partial(self._load, scene, path), keep)

    def _find_board(self, scene: Path) -> None:
        reason = "it has no labels"
        for object_id in self._ids:
            if posed := posed_frames(self.scenes[scene], object_id):
                try:
                    self.boards[scene] = object_id, self.given or find_board(posed)
                except BoardError as error:
                    reason = str(error)
                else:
                    return
        logger.info("No board for %s, as %s. Markers are detected in each frame", scene, reason)

    def _load(self, scene: Path, path: Path) -> MarkedFrame:
        image, frame = read_image(path), self._frames.get(path)
        if frame is None:
            return MarkedFrame(image)
        sheet = None
        if scene in self.boards:
            object_id, board = self.boards[scene]
            for _, pose in posed_frames([frame], object_id):
                sheet = Sheet.from_board(board, pose, frame.camera)
        return MarkedFrame(image, sheet, self.dataset.object_pixels(frame))

    def copy_labels(self, output: Path) -> None:
        """Copy all but the frames themselves, and the scenes that are not converted."""
        skipped = {*self.layout.scene_folders()} - {*self.scenes}
        skipped |= {image_folder(scene) for scene in self.scenes}
        folders = [self.root]
        for folder in folders:
            (output / folder.relative_to(self.root)).mkdir(parents=True, exist_ok=True)
            for path in sorted({*folder.iterdir()} - skipped):
                if path.is_dir():
                    folders.append(path)
                else:
                    shutil.copyfile(path, output / path.relative_to(self.root))


def inpaint_dataset(
    marked: MarkedDataset, out: Path, inpainter: Inpainter, *, overwrite: bool = False
) -> dict[str, Any]:
    """Write the copy and its report, and return the report's summary."""
    if out.resolve().is_relative_to(marked.root.resolve()):
        raise OutputError(f"{out} is inside the dataset {marked.root}: put it beside it")
    job = {"dataset": marked.dataset.fingerprint(), "scenes": sorted(map(str, marked.scenes))}
    job["board"] = repr(marked.given)
    with converting(marked.root, out, inpainter, job, overwrite=overwrite) as conversion:
        conversion.run(marked.tasks(conversion.output), marked.total)
        marked.copy_labels(conversion.output)
        for scene, images in marked.images.items():
            name, failure = scene.relative_to(marked.root), conversion.ledger.failure
            failed = {
                n for n, path in images.items() if failure(str(path.relative_to(marked.root)))
            }
            if failed:
                marked.layout.remove_frames(conversion.output / name, failed)
            if scene in marked.boards:
                path = conversion.report / f"board_{'_'.join(name.parts)}.yaml"
                write_board(path, marked.boards[scene][1])
    return conversion.summary


def _store(path: Path, outcome: Outcome) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if outcome.image is not None:
        write_image(path, outcome.image)
