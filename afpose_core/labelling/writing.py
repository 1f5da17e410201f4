"""The labelled frames as a BOP dataset, with a contact sheet and a count of what was left out."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Image, image_size
from afpose_core.datasets import KnownObject
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.datasets.labels import parse_pose
from afpose_core.drawing.figures import figure
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, draw_outline
from afpose_core.errors import DatasetError
from afpose_core.files.documents import read_json, write_json
from afpose_core.files.images import read_image, write_image
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.labelling.deciding import MARKERS_REMAIN, explanation
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.removal.cleaning import Inpainter, MarkedFrame, clean_frame
from afpose_core.observation import Observation
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.simplify import simplified

SHEET_FRAMES = 24
SHEET_NAME, COUNTS_NAME = "contact_sheet.png", "labels.json"

logger = logging.getLogger(__name__)


def is_model_labelled(root: Path) -> bool:
    """Tell whether a dataset is one that `LabelWriter` wrote."""
    return (root / COUNTS_NAME).is_file()


def left_out_reasons(root: Path) -> Counter[str]:
    return Counter(read_json(root / COUNTS_NAME)["left_out"].values())


class LabelWriter:
    """With an `inpainter`, it erases the `board` from each image."""

    def __init__(
        self,
        root: Path,
        known: KnownObject,
        board: PrintedBoard | None,
        inpainter: Inpainter | None,
    ) -> None:
        self._writer, self._name = BopWriter(root, known), known.name
        self._board, self._inpainter = board, inpainter
        self.mesh = simplified(Mesh(known.mesh.vertices, known.mesh.faces))

    def add(
        self, split: str, number: int, seen: Observation, poses: Sequence[Pose]
    ) -> dict[str, Any]:
        """Write a frame's images, and return its record for `finish`, as JSON."""
        image, camera, depth = seen.undistorted()
        if self._inpainter:
            masks = [rasterise(self.mesh, pose, camera).mask for pose in poses]
            marked = MarkedFrame(image, self._board, np.any(masks, axis=0))
            if (cleaned := clean_frame(marked, self._inpainter).image) is None:
                return {"left_out": MARKERS_REMAIN}
            image = cleaned
        lens, labels = self._writer.add(
            split, number, image, camera, poses, depth, stamp=seen.stamp
        )
        return {"left_out": "", "split": split, "camera": lens, "labels": labels}

    def finish(
        self, records: Mapping[int, Mapping[str, Any]], counts: Mapping[str, int]
    ) -> dict[str, int]:
        """Write the labels of every frame's record. Return the `counts`, after those of frames."""
        kept = {number: one for number, one in records.items() if not one["left_out"]}
        left_out = {number: one["left_out"] for number, one in records.items() if one["left_out"]}
        reasons, root = Counter(left_out.values()), self._writer.root
        if not kept:
            raise DatasetError(
                f"no frame of {self._name} could be labelled: {explanation(reasons)}"
            )
        for number, one in kept.items():
            self._writer.note(one["split"], number, one["camera"], one["labels"])
        counts = {
            "frames": len(records),
            "kept": len(kept),
            **self._writer.finish(),
            "labels": sum(len(one["labels"]) for one in kept.values()),
            "labels_recovered": sum(one["recovered"] for one in kept.values()),
            **{f"left_out_{reason}": count for reason, count in reasons.items()},
            **counts,
        }
        shown = [*kept.items()][:: -(-len(kept) // SHEET_FRAMES)]
        panels = [
            (f"{one['split']} {number}", self._outlined(number, one)) for number, one in shown
        ]
        write_image(root / SHEET_NAME, figure(panels, columns=4, width=640))
        write_json(root / COUNTS_NAME, counts | {"left_out": left_out})
        if len(kept) < len(records) / 2:
            logger.warning("Most frames are left out: %s", explanation(reasons))
        return counts

    def _outlined(self, number: int, record: Mapping[str, Any]) -> Image:
        image = read_image(self._writer.image_path(record["split"], number)).copy()
        camera = Camera.from_matrix(record["camera"]["cam_K"], size=image_size(image))
        for label in record["labels"]:
            pose = parse_pose(label, f"frame {number}")
            draw_outline(image, camera, pose, self.mesh, ESTIMATE_COLOUR)
        return image
