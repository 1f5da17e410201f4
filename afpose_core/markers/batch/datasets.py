"""A copy of a dataset without its markers, in the layout that it came in."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from afpose_core.datasets import Frame
from afpose_core.datasets.bop import BopLayout
from afpose_core.datasets.labels import image_folder, numbered_images
from afpose_core.datasets.loading import find_layout, load_every_split, object_ids
from afpose_core.errors import BoardError, FileFormatError, OutputError, SettingsError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.images import read_image, write_image
from afpose_core.geometry.board import Board
from afpose_core.markers.batch.conversion import converting
from afpose_core.markers.batch.reports import board_name
from afpose_core.markers.batch.tasks import FrameTask
from afpose_core.markers.boards.board_file import board_fingerprint, write_board
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.boards.survey import find_board, posed_frames
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.removal.cleaning import CleaningResult, Inpainter, MarkedFrame
from afpose_core.markers.removal.fills import FOLDER, write_fill

MEDIA = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"),
    *(".mp4", ".avi", ".mkv", ".mov", ".bag", ".mcap", ".db3"),
)
# The folders of pictures that cannot show a marker.
NO_PHOTOGRAPHS = ("depth", "mask", "merged_masks", "models", FOLDER)

logger = logging.getLogger(__name__)


class MarkedDataset:
    """The scenes that show some objects, each with its board if one is rigid to an object."""

    def __init__(
        self, root: Path, objects: Sequence[str] = (), board: Board | PrintedBoard | None = None
    ) -> None:
        self.root, self.layout, self.given = root, find_layout(root), board
        self._ids = object_ids(root, objects)
        if isinstance(board, Board) and len(self._ids) > 1:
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
        self._folders = set(map(image_folder, self.scenes))
        self.images = {folder.parent: numbered_images(folder) for folder in sorted(self._folders)}
        self.total = sum(map(len, self.images.values()))
        self.boards: dict[Path, tuple[int, Board]] = {}
        self._surveyed: set[Path] = set()

    def fingerprints(self) -> dict[str, str]:
        """Digest all that a cleaned frame depends on, including frames that have no labels."""
        paths = [path for images in self.images.values() for path in sorted(images.values())]
        labels = [
            (frame.scene, frame.number, frame.camera, one.object_id, one.pose.as_matrix())
            for frame in self.dataset.frames
            for one in frame.instances
        ]
        masks = [one.mask_path for frame in self.dataset.frames for one in frame.instances]
        meshes = [(one.mesh.vertices, one.mesh.faces) for one in self.dataset.objects.values()]
        return {
            "frames": fingerprint([(str(x.relative_to(self.root)), _contents(x)) for x in paths]),
            "labels": fingerprint(sorted(self._ids), labels, [*map(_contents, masks)], meshes),
            "board": board_fingerprint(self.given),
        }

    def tasks(self) -> Iterator[FrameTask]:
        for scene, images in self.images.items():
            if scene not in self._surveyed and not isinstance(self.given, PrintedBoard):
                self._find_board(scene, self.given)
                self._surveyed.add(scene)
            for _, path in sorted(images.items()):
                name = path.relative_to(self.root)
                load, store = partial(self._load, scene, path), partial(_store, name)
                yield FrameTask(str(name), str(name), str(scene), load, store)

    def _find_board(self, scene: Path, given: Board | None) -> None:
        reason = "it has no labels"
        for object_id in self._ids:
            if posed := posed_frames(self.scenes[scene], object_id):
                try:
                    self.boards[scene] = object_id, given or find_board(posed)
                except BoardError as error:
                    reason = str(error)
                else:
                    return
        logger.info("No board for %s, as %s. Markers are detected in each frame", scene, reason)

    def _load(self, scene: Path, path: Path) -> MarkedFrame:
        image, frame = read_image(path), self._frames.get(path)
        sheet: Sheet | PrintedBoard | None = None
        if isinstance(self.given, PrintedBoard):
            sheet = self.given
        if frame is None:
            return MarkedFrame(image, sheet)
        if scene in self.boards:
            object_id, board = self.boards[scene]
            for _, pose in posed_frames([frame], object_id):
                sheet = Sheet.from_board(board, pose, frame.camera)
        return MarkedFrame(image, sheet, self.dataset.object_pixels(frame))

    def copy_labels(self, output: Path) -> list[str]:
        """Copy all but the frames and the scenes that are not converted, and return notes."""
        others = {*self.layout.scene_folders()} - {*self.scenes}
        frames = {path for images in self.images.values() for path in images.values()}
        notes = [
            f"{x.relative_to(self.root)} is left out: it is of another object"
            for x in sorted(others)
        ]
        folders, strays = [self.root], defaultdict(list)
        for folder in folders:
            (output / folder.relative_to(self.root)).mkdir(parents=True, exist_ok=True)
            for path in sorted({*folder.iterdir()} - others - frames):
                name = path.relative_to(self.root)
                if path.is_dir():
                    folders.append(path)
                elif folder in self._folders:
                    strays[name.parent].append(name.name)
                elif folder.name != FOLDER or not (output / name).exists():
                    # A copy that is cut short must not pass for a whole one when the job resumes.
                    shutil.copyfile(path, staged := output.with_name(f"{output.name}.copy"))
                    staged.replace(output / name)
        for folder in folders:
            name = folder.relative_to(self.root)
            cleaned = folder in self._folders
            if names := strays[name]:
                notes.append(
                    f"{name / names[0]} is left out, with {len(names) - 1} more that are not frames"
                )
            media = any(path.suffix.lower() in MEDIA for path in (output / name).iterdir())
            if media and not cleaned and not folder.name.startswith(NO_PHOTOGRAPHS):
                notes.append(f"{name} has pictures that were copied unchecked, with any markers")
        return notes


def inpaint_dataset(
    marked: MarkedDataset,
    out: Path,
    inpainter: Inpainter,
    *,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write the copy and its report, and return the summary. `inputs` are never replaced."""
    if out.resolve().is_relative_to(marked.root.resolve()):
        raise OutputError(f"{out} is inside the dataset {marked.root}: put it beside it")
    names = {scene: board_name(scene.relative_to(marked.root)) for scene in marked.scenes}
    with converting(
        [marked.root, *inputs],
        out,
        inpainter,
        marked.tasks,
        marked.fingerprints(),
        overwrite=overwrite,
        report_files=[*names.values()],
    ) as conversion:
        conversion.run(marked.tasks, marked.total)
        conversion.notes += marked.copy_labels(conversion.output)
        for scene, images in marked.images.items():
            name, failure = scene.relative_to(marked.root), conversion.failure
            failed = {
                n for n, path in images.items() if failure(str(path.relative_to(marked.root)))
            }
            if failed:
                marked.layout.remove_frames(conversion.output / name, failed)
            if scene in marked.boards:
                write_board(conversion.report / names[scene], marked.boards[scene][1])
    return conversion.summary


def _contents(path: Path | None) -> str | None:
    """A file that cannot be read costs only its own frame, so it must not stop the job here."""
    try:
        return fingerprint(path)
    except FileFormatError:
        return None


def _store(name: Path, output: Path, result: CleaningResult) -> None:
    path = (output / name).with_suffix(".png")
    path.parent.mkdir(parents=True, exist_ok=True)
    if result.image is not None:
        write_image(path, result.image)
    if result.painted is not None:
        write_fill(path, result.painted)
