"""Cleaning many frames: several at a time, resumably, and with a report."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Image
from afpose_core.drawing.figures import figure
from afpose_core.errors import ImageError, RequestLimitError
from afpose_core.files.documents import write_json
from afpose_core.files.full_disk import naming_full_disk
from afpose_core.files.images import encode_png, read_image, write_image
from afpose_core.files.journal import JOURNAL_FILES, Journal
from afpose_core.files.outputs import check_output, move_into_place, resumable_work, staged_output
from afpose_core.files.tables import write_csv
from afpose_core.hardware import single_threaded_helpers
from afpose_core.markers.batch.earlier_work import LEDGER, check_replies_are_cached
from afpose_core.markers.batch.reports import FILES, check_report, place_report, report_path
from afpose_core.markers.batch.tasks import FrameTask, FrameTasks
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.detection.inspection import inspect
from afpose_core.markers.detection.quads import as_grey
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.detection.tracking import StreamFrame, with_neighbours
from afpose_core.markers.removal.cleaning import CleaningResult, Inpainter, MarkedFrame, clean_frame
from afpose_core.progress import progress_bar

# Unfinished work whose frames passed other checks than today's must not be resumed.
CHECKS_VERSION = 3
SHEET_PAIRS = 12
MEASURES = (
    "difference_all",
    "difference_markers",
    "difference_rest",
    "misalignment_px",
    "detail_correlation",
)


logger = logging.getLogger(__name__)


Loaded = tuple[FrameTask, MarkedFrame | ImageError]


class Conversion:
    """A job in progress. It builds its result at `output`, and may add files to `report`.

    `notes` tell the user of whatever was passed on or left out without being checked.
    """

    def __init__(self, inpainter: Inpainter, journal: Journal, folder: Path, name: str) -> None:
        self.inpainter, self.journal = inpainter, journal
        self.output, self.report = folder / "output" / name, folder / "report"
        self.summary: dict[str, Any] = {}
        self.notes: list[str] = []
        self._board_seen: set[bool] = set()
        self._pairs = folder / "pairs"
        for made in (self.output.parent, self.report, self._pairs):
            made.mkdir(exist_ok=True)

    def failure(self, key: str) -> str | None:
        """Return why a frame was left out: "" if it was kept, and `None` if it is not done."""
        entry = self.journal.get(key)
        return None if entry is None else str(entry["failure"])

    def run(self, tasks: FrameTasks, total: int) -> None:
        """Clean the frames that are not done yet. Only a few are ever in memory."""
        failed = {key for key, entry in self.journal.items() if entry["failure"]}
        if (limit := self.inpainter.max_requests) is not None:
            left = (t for t in tasks() if t.key in failed or t.key not in self.journal)
            needed = dry_run(left, total, self.inpainter)["requests"]
            stop = f" This run stops at {limit:.0f} (--max-requests)." if limit < math.inf else ""
            logger.info("The job needs %d requests, and more for retries.%s", needed, stop)
        self._clean_all(tasks(), total, lambda key: key not in self.journal)
        # What failed in an earlier run goes last, so that it cannot use up every run's requests.
        if failed:
            with suppress(RequestLimitError):
                self._clean_all(tasks(), total, failed.__contains__)
        if self._board_seen == {False}:
            self.notes.append(
                "no frame shows the board that --board describes, so markers were found without "
                "it. Check its dictionary, columns, rows, first_id and legacy"
            )

    def _clean_all(
        self, tasks: Iterable[FrameTask], total: int, wanted: Callable[[str], bool]
    ) -> None:
        def chosen() -> Iterator[FrameTask]:
            for task in tasks:
                if wanted(task.key):
                    yield task
                else:
                    bar.update()

        workers = self.inpainter.workers
        with progress_bar("inpaint", total=total) as bar, _pool(workers) as pool:
            frames = with_neighbours(_in_order(pool, _search, chosen(), workers))
            slots = ((searched, int(bar.n) * SHEET_PAIRS // max(total, 1)) for searched in frames)
            for task, result, payload in _in_order(pool, self._clean, slots, workers):
                entry = {"frame": task.name, "attempts": result.attempts}
                entry |= {"failure": result.failure, **result.measures}
                self.journal.put(task.key, entry, payload)
                bar.update()

    def _clean(
        self, work: tuple[StreamFrame[Loaded], int]
    ) -> tuple[FrameTask, CleaningResult, bytes | None]:
        searched, slot = work
        task, frame = searched.item
        if isinstance(frame, ImageError):
            return task, CleaningResult(None, failure=str(frame)), None
        if isinstance(frame.board, PrintedBoard) and True not in self._board_seen:
            self._board_seen.add(len(frame.board.match(frame.image)[0]) > 0)
        result = clean_frame(frame, self.inpainter, searched.sheets)
        if result.image is None:
            return task, result, None
        path = self._pairs / f"{slot:02}{'_marked' if result.attempts else ''}.png"
        if not path.exists():
            pair = [(f"{task.name}, before", frame.image), ("after", result.image)]
            with staged_output(path, overwrite=True) as staged:
                staged.write_bytes(encode_png(figure(pair, columns=2, width=400)))
        return task, result, task.store(self.output, result)

    def write_report(self) -> None:
        counts = dict.fromkeys(("frames", "cleaned", "without_markers", "retried"), 0)
        totals, left_out = np.zeros(len(MEASURES)), {}
        for _, entry in self.journal.items():
            counts["frames"] += 1
            counts["retried"] += entry["attempts"] > 1
            if entry["failure"]:
                left_out[entry["frame"]] = entry["failure"]
            elif entry["attempts"]:
                counts["cleaned"] += 1
                totals += [entry[key] for key in MEASURES]
            else:
                counts["without_markers"] += 1
        means = zip(MEASURES, (totals / max(counts["cleaned"], 1)).tolist(), strict=True)
        self.summary = {"backend": self.inpainter.name, **self.inpainter.summary(), **counts}
        self.summary |= {"means": dict(means), "left_out": left_out, "notes": self.notes}
        write_json(self.report / "report.json", self.summary)
        columns = "frame", "attempts", "failure", *MEASURES
        rows = ([*map(entry.get, columns)] for _, entry in self.journal.items())
        write_csv(self.report / "frames.csv", columns, rows)
        # Of each stretch of the input, show a frame that had markers if there was one.
        paths = {path.name[:2]: path for path in sorted(self._pairs.glob("[0-9]*.png"))}
        pairs: list[tuple[str, Image]] = [("", read_image(path)) for path in paths.values()]
        if pairs:
            write_image(self.report / "contact_sheet.png", figure(pairs, columns=2, width=804))


@contextmanager
def converting(
    inputs: Sequence[Path],
    out: Path,
    inpainter: Inpainter,
    tasks: FrameTasks,
    job: Mapping[str, object],
    *,
    overwrite: bool,
    report_files: Sequence[str] = (),
) -> Iterator[Conversion]:
    """Start or resume a job. Its results get their names when it ends.

    `job` describes the contents of the inputs: work on other inputs is never resumed.
    """
    job = {**job, "backend": inpainter.name, "checks": CHECKS_VERSION}
    job |= {"model": inpainter.summary().get("model")}
    check_output(out, overwrite=overwrite, inputs=inputs)
    names = [*FILES, *report_files]
    check_report(report_path(out), names, overwrite=overwrite, inputs=inputs)
    work = out.with_name(f"{out.name}.partial")
    if is_outdated := (work / LEDGER).is_file():
        check_replies_are_cached(work, tasks(), inpainter)
        logger.info("An earlier afpose began this job. It starts again, from any cached replies")
    writes = (*JOURNAL_FILES, f"{LEDGER}*", "output", "report", "pairs")
    with (
        naming_full_disk(work),
        resumable_work(
            out, job, overwrite=overwrite, inputs=inputs, writes=writes, restart=is_outdated
        ) as folder,
    ):
        with Journal(folder) as journal:
            conversion = Conversion(inpainter, journal, folder, out.name)
            yield conversion
            conversion.write_report()
        place_report(conversion.report, report_path(out), names)
        move_into_place(conversion.output, out, overwrite=overwrite)


def dry_run(tasks: Iterable[FrameTask], total: int, inpainter: Inpainter) -> dict[str, int]:
    """Count the frames that would be sent to an inpainter, and send none."""
    counts = dict.fromkeys(("frames", "with_markers", "requests"), 0)
    with progress_bar("count", total=total) as bar, _pool(2) as pool:
        for searched in with_neighbours(_in_order(pool, _search, tasks, 2)):
            _, frame = searched.item
            counts["frames"] += 1
            if isinstance(frame, MarkedFrame) and (searched.sheets or inspect(frame.image)):
                counts["with_markers"] += 1
                counts["requests"] += inpainter.needs_request(frame.image)
            bar.update()
    return counts


def _search(task: FrameTask) -> StreamFrame[Loaded]:
    try:
        frame = task.load()
    except ImageError as error:
        return StreamFrame((task, error), task.stream)
    # A label places its board better than a neighbouring frame can.
    grey = None if isinstance(frame.board, Sheet) else as_grey(frame.image)
    return StreamFrame((task, frame), task.stream, grey, frame.sheets())


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(workers)
    try:
        with single_threaded_helpers():
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order[In, Out](
    pool: ThreadPoolExecutor, work: Callable[[In], Out], items: Iterable[In], ahead: int
) -> Iterator[Out]:
    """Map like the pool does, but take only a few items `ahead` of the results."""
    waiting: deque[Future[Out]] = deque()
    for item in items:
        waiting.append(pool.submit(work, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
