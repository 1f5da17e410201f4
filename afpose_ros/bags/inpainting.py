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
from afpose_core.geometry import Mesh
from afpose_core.geometry.board import Board
from afpose_core.markers.cleaning import Inpainter, MarkedFrame, Outcome
from afpose_core.markers.conversion import Task, converting
from afpose_core.markers.sheets import Sheet
from afpose_core.render.rasteriser import rasterise
from afpose_ros.bags.reading import IMAGE_TYPES, Bag
from afpose_ros.bags.recording import Recording
from afpose_ros.bags.rewriting import Edit, rewrite_bag
from afpose_ros.encodings import decode_image, repainted_data


@dataclass(frozen=True)
class Labels:
    """A recording's true poses, and what they place: the board, the object's mesh, or both."""

    recording: Recording
    board: Board | None
    mesh: Mesh | None


class MarkedBag:
    """Some of a bag's image topics, or else all that are not depth."""

    def __init__(self, bag: Bag, topics: Sequence[str] = (), labels: Labels | None = None) -> None:
        self.bag, self.labels = bag, labels
        self.topics = [bag.named(topic, *IMAGE_TYPES) for topic in topics] or bag.picture_topics()
        if not self.topics:
            raise bag.error("has no colour or mono images")
        if depth := set(self.topics) - set(bag.picture_topics()):
            raise bag.error(f"has no colour or mono images on {', '.join(sorted(depth))}")
        self.total = bag.count(self.topics)

    def tasks(self) -> Iterator[Task]:
        for topic, time, data in self.bag.raw_messages(self.topics):
            message = self.bag.decode(topic, data)
            load, keep = (
                partial(self._load, topic, message, time),
                partial(self._encode, topic, message),
            )
            yield Task(_key(topic, data), f"{topic} at {time} ns", load, keep)

    def _load(self, topic: str, message: Any, recorded: int) -> MarkedFrame:
        image, labels = decode_image(message), self.labels
        if labels is None or topic != labels.recording.image_topic:
            return MarkedFrame(image)
        if (label := labels.recording.label(message, recorded)) is None:
            return MarkedFrame(image)
        camera, pose = label[0].for_size(image_size(image)), label[1]
        # A board is projected by a homography, so through a distorting lens it is detected instead.
        board = labels.board if camera.lens.is_pinhole else None
        sheet = Sheet.from_board(board, pose, camera) if board else None
        return MarkedFrame(
            image, sheet, rasterise(labels.mesh, pose, camera).mask if labels.mesh else None
        )

    def _encode(self, topic: str, message: Any, outcome: Outcome) -> bytes | None:
        if outcome.image is None or not outcome.attempts:
            return None
        data = np.frombuffer(repainted_data(message, outcome.image), np.uint8)
        return self.bag.encode(topic, replace(message, data=data))


def inpaint_bag(
    marked: MarkedBag, out: Path, inpainter: Inpainter, *, overwrite: bool = False
) -> dict[str, Any]:
    """Write a bag of the same kind and its report, and return the report's summary."""
    source, labels = marked.bag.path, marked.labels
    if source.is_file() and out.suffix != source.suffix:
        raise OutputError(
            f"the result is of the same kind as {source}, so name it *{source.suffix}"
        )
    job = {
        "topics": marked.topics,
        "labels": labels and [repr(labels.board), labels.mesh and labels.mesh.diameter],
    }
    with converting(source, out, inpainter, job, overwrite=overwrite) as conversion:
        conversion.run(marked.tasks(), marked.total)

        def cleaned(topic: str, data: bytes) -> bytes | None:
            key = _key(topic, data)
            failure = conversion.ledger.failure(key)
            if failure is None:
                raise marked.bag.error(f"holds more on {topic} than its index lists: reindex it")
            return None if failure else conversion.ledger.payload(key) or data

        rewrite_bag(source, conversion.output, Edit(marked.topics, cleaned))
    return conversion.summary


def _key(topic: str, data: bytes) -> str:
    return f"{topic} {hashlib.sha256(data).hexdigest()}"
