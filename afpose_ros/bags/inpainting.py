"""A copy of a bag without the markers in its images."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import image_size
from afpose_core.errors import OutputError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.geometry import Mesh
from afpose_core.geometry.board import Board
from afpose_core.markers.batch.conversion import converting
from afpose_core.markers.batch.tasks import FrameTask
from afpose_core.markers.boards.board_file import board_fingerprint
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.removal.cleaning import CleaningResult, Inpainter, MarkedFrame
from afpose_core.render.rasteriser import rasterise
from afpose_ros.bags.reading import Bag
from afpose_ros.bags.recording import Recording
from afpose_ros.bags.rewriting import MessageEdit, rewrite_bag
from afpose_ros.bags.selection import UNCHECKED, TopicSelection
from afpose_ros.bags.topics import Sources
from afpose_ros.encodings import decode_image, repainted_data


@dataclass(frozen=True)
class BagLabels:
    """A recording's true poses, and what they place: the board, the object's mesh, or both."""

    recording: Recording
    sources: Sources
    board: Board | None
    mesh: Mesh | None

    def fingerprint(self) -> str:
        mesh = self.mesh and (self.mesh.vertices, self.mesh.faces)
        poses = self.recording.image_topic, self.recording.truths, self.sources
        camera = self.recording.playback.readers[self.recording.image_topic].fixed
        return fingerprint(board_fingerprint(self.board), mesh, poses, camera)


class MarkedBag:
    """The topics of a bag that are to be cleaned, and what is known of their board."""

    def __init__(
        self,
        bag: Bag,
        selection: TopicSelection,
        labels: BagLabels | None = None,
        printed: PrintedBoard | None = None,
    ) -> None:
        self.bag, self.selection, self.labels, self.printed = bag, selection, labels, printed
        self.total = bag.count(selection.cleaned)

    def tasks(self) -> Iterator[FrameTask]:
        for topic in self.selection.cleaned:
            for _, time, data in self.bag.raw_messages([topic]):
                load, store = (
                    partial(self._load, topic, data, time),
                    partial(self._encode, topic, data),
                )
                yield FrameTask(_key(topic, data), f"{topic} at {time} ns", topic, load, store)

    def _load(self, topic: str, data: bytes, recorded: int) -> MarkedFrame:
        message = self.bag.decode(topic, data)
        image, labels = decode_image(message), self.labels
        if labels is None or topic != labels.recording.image_topic:
            return MarkedFrame(image, self.printed)
        if (label := labels.recording.label(message, recorded)) is None:
            return MarkedFrame(image, self.printed)
        camera, pose = label[0].for_size(image_size(image)), label[1]
        # A board is projected by a homography, so through a distorting lens it is detected instead.
        board = labels.board if camera.lens.is_pinhole else None
        sheet = Sheet.from_board(board, pose, camera) if board else self.printed
        return MarkedFrame(
            image, sheet, rasterise(labels.mesh, pose, camera).mask if labels.mesh else None
        )

    def _encode(self, topic: str, data: bytes, _: Path, outcome: CleaningResult) -> bytes | None:
        if outcome.image is None or not outcome.attempts:
            return None
        message = self.bag.decode(topic, data)
        pixels = np.frombuffer(repainted_data(message, outcome.image), np.uint8)
        return self.bag.encode(topic, replace(message, data=pixels))


def inpaint_bag(
    marked: MarkedBag,
    out: Path,
    inpainter: Inpainter,
    *,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write a bag of the same kind and its report, and return the report's summary."""
    source, labels, selection = marked.bag.path, marked.labels, marked.selection
    if out.resolve().is_relative_to(source.resolve()) and out.resolve() != source.resolve():
        raise OutputError(f"{out} is inside the bag {source}: put it beside it")
    if source.is_dir() and out.suffix == ".bag":
        raise OutputError(f"the result is a ROS 2 bag's folder, and {out} would be taken for ROS 1")
    if source.is_file() and out.suffix != source.suffix:
        raise OutputError(
            f"the result is of the same kind as {source}, so name it *{source.suffix}"
        )
    job = {
        "bag": fingerprint(source),
        "topics": selection.cleaned,
        "board": board_fingerprint(marked.printed),
        "labels": labels and labels.fingerprint(),
    }
    with converting(
        [source, *inputs], out, inpainter, marked.tasks, job, overwrite=overwrite
    ) as conversion:
        conversion.run(marked.tasks, marked.total)

        def cleaned(topic: str, data: bytes) -> bytes | None:
            if topic in selection.left_out:
                return None
            key = _key(topic, data)
            failure = conversion.failure(key)
            if failure is None:
                raise marked.bag.error(f"holds more on {topic} than its index lists: reindex it")
            return None if failure else conversion.journal.payload(key) or data

        edit = MessageEdit([*selection.cleaned, *selection.left_out], cleaned)
        rewrite_bag(source, conversion.output, edit, skipped=selection.left_out)
        conversion.notes += selection.notes
        conversion.notes += [f"the attachment {name} {UNCHECKED}" for name in edit.attachments]
    return conversion.summary


def _key(topic: str, data: bytes) -> str:
    return f"{topic} {hashlib.sha256(data).hexdigest()}"
