"""Turning a recording into a dataset, in two passes that resume."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import image_size
from afpose_core.datasets import KnownObject
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.datasets.splits import split_of
from afpose_core.drawing.figures import figure
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, draw_outline
from afpose_core.errors import DatasetError
from afpose_core.files.documents import write_json
from afpose_core.files.images import read_image, write_image
from afpose_core.files.journal import JOURNAL_FILES, Journal
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.labelling.boards import board_from_camera
from afpose_core.labelling.deciding import Decider
from afpose_core.labelling.survey import Surveyed, Surveyor
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.removal.cleaning import Inpainter, MarkedFrame, clean_frame
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.simplify import simplified

WRITES = (*JOURNAL_FILES, "dataset")
SHEET_FRAMES = 24

Frames = Callable[[], Iterable[tuple[int, Callable[[], Observation | None]]]]
"""Plays a recording: each frame's number, and a way to read it, which gives `None` if it is bad."""


@dataclass(frozen=True, eq=False)
class Labeller:
    """With a `board`, the camera's motion comes from that, and an `inpainter` erases it."""

    estimator: PoseEstimator
    known: KnownObject
    frames: Frames
    total: int
    test_share: float
    board: PrintedBoard | None = None
    inpainter: Inpainter | None = None

    def run(self, folder: Path) -> dict[str, int]:
        """Write `dataset` in a folder, which may hold an unfinished run. Return the counts."""
        surveyor = Surveyor(self.estimator, self.known.name)
        writer = BopWriter(folder / "dataset", self.known)
        light = simplified(Mesh(self.known.mesh.vertices, self.known.mesh.faces))
        with Journal(folder) as journal:
            surveyed = {one.number: one for one in self._survey(surveyor, journal)}
            centred = Mesh(light.vertices - surveyor.body.centre, light.faces)
            decider, records = Decider([*surveyed.values()], surveyor, centred), {}
            for number, read in self._each("label"):
                if (record := journal.get(f"label {number}")) is None:
                    seen = read() if number in surveyed else None
                    record = {"left_out": "unreadable"}
                    if seen is not None:
                        decision = decider.decide(surveyed[number], seen)
                        poses = [surveyor.body.uncentred(pose) for pose in decision.poses]
                        record = {"left_out": decision.left_out}
                        if poses:
                            record = self._write(writer, number, seen, poses, light)
                            record["recovered"] = decision.recovered
                    journal.put(f"label {number}", record)
                records[number] = record
        counts = self._finish(writer, records, light)
        if self.board:
            counts["frames_with_board"] = sum(x.place is not None for x in surveyed.values())
        counts["still_instances"] = len(decider.stills)
        write_json(writer.root / "labels.json", counts | {"left_out": _left_out(records)})
        return counts

    def _each(self, title: str) -> Iterator[tuple[int, Callable[[], Observation | None]]]:
        with progress_bar(title, total=self.total) as bar:
            for number, read in self.frames():
                yield number, read
                bar.update(number + 1 - bar.n)

    def _survey(self, surveyor: Surveyor, journal: Journal) -> Iterator[Surveyed]:
        last = None
        for number, read in self._each("survey"):
            if (document := journal.get(f"survey {number}")) is None:
                if (seen := read()) is None:
                    continue
                if self.board:
                    seen = replace(seen, fixed_from_camera=board_from_camera(self.board, seen))
                document = surveyor.survey(number, seen, last).as_json()
                journal.put(f"survey {number}", document)
            yield (last := Surveyed.from_json(document))

    def _write(
        self, writer: BopWriter, number: int, seen: Observation, poses: list[Pose], mesh: Mesh
    ) -> dict[str, Any]:
        image, camera, depth = seen.undistorted()
        if self.inpainter:
            masks = [rasterise(mesh, pose, camera).mask for pose in poses]
            marked = MarkedFrame(image, self.board, np.any(masks, axis=0))
            if (cleaned := clean_frame(marked, self.inpainter).image) is None:
                return {"left_out": "markers_remain"}
            image = cleaned
        split = split_of(number, self.total, self.test_share)
        records = writer.add(split, number, image, camera, poses, depth, stamp=seen.stamp)
        return {"left_out": "", "split": split, "records": records}

    def _finish(
        self, writer: BopWriter, records: dict[int, dict[str, Any]], mesh: Mesh
    ) -> dict[str, int]:
        kept = {number: one for number, one in records.items() if not one["left_out"]}
        reasons = Counter(one["left_out"] for one in records.values() if one["left_out"])
        if not kept:
            why = ", ".join(f"{n} {reason.replace('_', ' ')}" for reason, n in reasons.items())
            raise DatasetError(
                f"no frame of {self.known.name} could be labelled ({why}). A label needs depth "
                "that fits the object, or a camera that moves around it while it stands still"
            )
        for number, one in kept.items():
            writer.note(one["split"], number, *one["records"])
        panels = []
        for number in [*kept][:: -(-len(kept) // SHEET_FRAMES)]:
            split, (lens, labels) = kept[number]["split"], kept[number]["records"]
            image = read_image(writer.image_path(split, number)).copy()
            camera = Camera.from_matrix(lens["cam_K"], size=image_size(image))
            for label in labels:
                turn, shift = np.reshape(label["cam_R_m2c"], (3, 3)), np.array(label["cam_t_m2c"])
                draw_outline(image, camera, Pose(turn, shift / 1000), mesh, ESTIMATE_COLOUR)
            panels.append((f"{split} {number}", image))
        splits = writer.finish()
        write_image(writer.root / "contact_sheet.png", figure(panels, columns=4, width=640))
        return {
            "frames": len(records),
            "kept": len(kept),
            **splits,
            "labels": sum(len(one["records"][1]) for one in kept.values()),
            "labels_recovered": sum(one["recovered"] for one in kept.values()),
            **{f"left_out_{reason}": count for reason, count in reasons.items()},
        }


def _left_out(records: dict[int, dict[str, Any]]) -> dict[int, str]:
    return {number: one["left_out"] for number, one in records.items() if one["left_out"]}
