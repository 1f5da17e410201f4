"""Turning a recording into a dataset, in three passes that each resume.

The first searches every frame. The second looks again where other frames say that an instance is
missing. The third writes the frames in which every instance has a verified pose.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afpose_core.datasets import KnownObject
from afpose_core.datasets.splits import split_of
from afpose_core.files.journal import JOURNAL_FILES, Journal
from afpose_core.geometry import Mesh
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.labelling.absences import Absence, find_absences, is_empty_place
from afpose_core.labelling.boards import board_from_camera
from afpose_core.labelling.deciding import UNREADABLE, FrameLabels, decide
from afpose_core.labelling.search import FrameSearcher, MeasuredPose, SearchedFrame
from afpose_core.labelling.stationary import StationaryInstances
from afpose_core.labelling.writing import LabelWriter
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.removal.cleaning import Inpainter
from afpose_core.observation import Observation, ReadFrame
from afpose_core.progress import progress_bar
from afpose_core.tracking.frozen_depth import FROZEN, FrozenDepthMonitor

WRITES = (*JOURNAL_FILES, "dataset")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Labeller:
    """`play` yields a recording's `total` frames with their numbers, anew at each call.

    With a `board`, the camera's motion comes from that, and an `inpainter` erases it.
    """

    estimator: PoseEstimator
    known: KnownObject
    play: Callable[[], Iterable[tuple[int, ReadFrame]]]
    total: int
    every: int
    test_share: float
    board: PrintedBoard | None = None
    inpainter: Inpainter | None = None

    def run(self, folder: Path) -> dict[str, int]:
        """Write `dataset` in a folder, which may hold an unfinished run. Return the counts."""
        searcher = FrameSearcher(self.estimator, self.known.name)
        writer = LabelWriter(folder / "dataset", self.known, self.board, self.inpainter)
        body = searcher.body
        centred = Mesh(writer.mesh.vertices - body.centre, writer.mesh.faces)
        with Journal(folder) as journal:
            first = {one.number: one for one in self._search(searcher, journal)}
            absences = find_absences([*first.values()], body, centred)
            frames = [*self._recheck(searcher, journal, first, absences, centred)]
            stationary = StationaryInstances.from_frames(frames, body)
            labels = {
                x.number: decide(x, len(first[x.number].confident), absences[x.number], stationary)
                for x in frames
            }
            records = dict(self._write(writer, journal, first, labels))
        counts = {"still_instances": stationary.count}
        if self.board:
            counts["frames_with_board"] = sum(x.fixed_from_camera is not None for x in frames)
        if frozen := [x.number for x in frames if x.depth_is_frozen]:
            logger.warning(
                "Depth is ignored in %d of the frames, first in frame %d, because %s",
                *(len(frozen), frozen[0], FROZEN),
            )
        return writer.finish(records, counts)

    def _each(self, title: str) -> Iterator[tuple[int, ReadFrame]]:
        with progress_bar(title, total=self.total) as bar:
            for number, read in self.play():
                yield number, read
                bar.update(number + 1 - bar.n)

    def _search(self, searcher: FrameSearcher, journal: Journal) -> Iterator[SearchedFrame]:
        monitor, last = FrozenDepthMonitor(), None
        for number, read in self._each("search"):
            # Depth may have frozen in a frame that is skipped, or that an earlier run searched.
            if (seen := read()) is not None:
                seen = monitor.checked(seen)
            if seen is None or number % self.every:
                continue
            if (document := journal.get(f"search {number}")) is None:
                if self.board:
                    seen = replace(seen, fixed_from_camera=board_from_camera(self.board, seen))
                frame = searcher.search(number, seen, last)
                document = replace(frame, depth_is_frozen=monitor.is_frozen).as_json()
                journal.put(f"search {number}", document)
            yield (last := SearchedFrame.from_json(document))

    def _recheck(
        self,
        searcher: FrameSearcher,
        journal: Journal,
        frames: Mapping[int, SearchedFrame],
        absences: Mapping[int, list[Absence]],
        mesh: Mesh,
    ) -> Iterator[SearchedFrame]:
        """Yield the frames with what a second search adds, and note the places that are empty."""
        for number, read in self._each("recheck"):
            if (frame := frames.get(number)) is None:
                continue
            absent, key = absences[number], f"recheck {number}"
            if absent and key not in journal and (seen := _read_again(frame, read)):
                measured = searcher.completed(frame.measured, seen, [one.pose for one in absent])
                empty = [
                    index
                    for index, one in enumerate(absent)
                    if seen.depth
                    and one.pose_is_trusted
                    and is_empty_place(seen.depth, mesh, one.pose, searcher.body.diameter)
                ]
                journal.put(key, {"measured": [x.as_json() for x in measured], "empty": empty})
            if document := journal.get(key):
                measured = [MeasuredPose.from_json(one) for one in document["measured"]]
                frame = replace(frame, measured=measured)
                for index in document["empty"]:
                    absent[index].note_empty_place()
            yield frame

    def _write(
        self,
        writer: LabelWriter,
        journal: Journal,
        frames: Mapping[int, SearchedFrame],
        labels: Mapping[int, FrameLabels],
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        body = self.estimator.body(self.known.name)
        for number, read in self._each("write"):
            if number % self.every:
                continue
            if (record := journal.get(f"write {number}")) is None:
                decided = labels.get(number, FrameLabels())
                record = {"left_out": decided.left_out or UNREADABLE}
                if decided.poses and (seen := _read_again(frames[number], read)):
                    split = split_of(number, self.total, self.test_share)
                    poses = [body.uncentred(pose) for pose in decided.poses]
                    record = writer.add(split, number, seen, poses)
                    record["recovered"] = decided.recovered
                journal.put(f"write {number}", record)
            yield number, record


def _read_again(frame: SearchedFrame, read: ReadFrame) -> Observation | None:
    seen = read()
    return replace(seen, depth=None) if seen and frame.depth_is_frozen else seen
