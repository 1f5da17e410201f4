"""Cleaning many frames: several at a time, resumably, and with a report."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from afpose_core.arrays import Image
from afpose_core.drawing.figures import figure
from afpose_core.errors import ImageError, RequestLimitError
from afpose_core.files.documents import write_json
from afpose_core.files.images import encode_png, read_image, write_image
from afpose_core.files.outputs import check_output, move_into_place, resumable_work, staged_output
from afpose_core.files.tables import write_csv
from afpose_core.hardware import single_threaded_helpers
from afpose_core.markers.batch.ledger import Ledger
from afpose_core.markers.batch.reports import FILES, check_report, place_report, report_path
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.detection.inspection import inspect
from afpose_core.markers.detection.quads import as_grey
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.detection.tracking import Still, with_neighbours
from afpose_core.markers.removal.cleaning import Inpainter, MarkedFrame, Outcome, clean_frame
from afpose_core.progress import progress_bar

In = TypeVar("In")
Out = TypeVar("Out")

# Unfinished work whose frames passed other checks than today's must not be resumed.
CHECKS_VERSION = 2
SHEET_PAIRS = 12
MEASURES = (
    "difference_all",
    "difference_markers",
    "difference_rest",
    "misalignment_px",
    "detail_correlation",
)


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """One frame of a `stream`. `keep` stores its result, or returns bytes for the ledger."""

    key: str
    name: str
    stream: str
    load: Callable[[], MarkedFrame]
    keep: Callable[[Outcome], bytes | None]


Tasks = Callable[[], Iterable[Task]]
"""Lists a job's frames afresh, stream by stream."""

Loaded = tuple[Task, MarkedFrame | ImageError]


class Conversion:
    """A job in progress. It builds its result at `output`, and may add files to `report`.

    `notes` tell the user of whatever was passed on or left out without being checked.
    """

    def __init__(self, inpainter: Inpainter, folder: Path, name: str) -> None:
        self.inpainter, self.ledger = inpainter, Ledger(folder / "ledger.sqlite")
        self.output, self.report = folder / "output" / name, folder / "report"
        self.summary: dict[str, Any] = {}
        self.notes: list[str] = []
        self._board_seen: set[bool] = set()
        self._pairs = folder / "pairs"
        for made in (self.output.parent, self.report, self._pairs):
            made.mkdir(exist_ok=True)

    def run(self, tasks: Tasks, total: int) -> None:
        """Clean the frames that are not done yet. Only a few are ever in memory."""
        failed = self.ledger.failed()
        if (limit := self.inpainter.max_requests) is not None:
            left = (t for t in tasks() if t.key in failed or t.key not in self.ledger)
            needed = dry_run(left, total, self.inpainter)["requests"]
            stop = f" This run stops at {limit:.0f} (--max-requests)." if limit < math.inf else ""
            logger.info("The job needs %d requests, and more for retries.%s", needed, stop)
        self._clean_all(tasks(), total, lambda key: key not in self.ledger)
        # What failed in an earlier run goes last, so that it cannot use up every run's requests.
        if failed:
            with suppress(RequestLimitError):
                self._clean_all(tasks(), total, failed.__contains__)
        if self._board_seen == {False}:
            self.notes.append(
                "no frame shows the board that --board describes, so markers were found without "
                "it. Check its dictionary, columns, rows, first_id and legacy"
            )

    def _clean_all(self, tasks: Iterable[Task], total: int, wanted: Callable[[str], bool]) -> None:
        def chosen() -> Iterator[Task]:
            for task in tasks:
                if wanted(task.key):
                    yield task
                else:
                    bar.update()

        workers = self.inpainter.workers
        with progress_bar("inpaint", total=total) as bar, _pool(workers) as pool:
            stills = with_neighbours(_in_order(pool, _search, chosen(), workers))
            slots = ((still, int(bar.n) * SHEET_PAIRS // max(total, 1)) for still in stills)
            for task, outcome, payload in _in_order(pool, self._clean, slots, workers):
                self.ledger.record(task.key, task.name, outcome, payload)
                bar.update()

    def _clean(self, work: tuple[Still[Loaded], int]) -> tuple[Task, Outcome, bytes | None]:
        still, slot = work
        task, frame = still.item
        if isinstance(frame, ImageError):
            return task, Outcome(None, failure=str(frame)), None
        if isinstance(frame.board, PrintedBoard) and True not in self._board_seen:
            self._board_seen.add(len(frame.board.match(frame.image)[0]) > 0)
        outcome = clean_frame(frame, self.inpainter, still.sheets)
        if outcome.image is None:
            return task, outcome, None
        path = self._pairs / f"{slot:02}{'_marked' if outcome.attempts else ''}.png"
        if not path.exists():
            pair = [(f"{task.name}, before", frame.image), ("after", outcome.image)]
            with staged_output(path, overwrite=True) as staged:
                staged.write_bytes(encode_png(figure(pair, columns=2, width=400)))
        return task, outcome, task.keep(outcome)

    def write_report(self) -> None:
        counts = dict.fromkeys(("frames", "cleaned", "without_markers", "retried"), 0)
        totals, left_out = np.zeros(len(MEASURES)), {}
        for entry in self.ledger.entries():
            counts["frames"] += 1
            counts["retried"] += entry.attempts > 1
            if entry.failure:
                left_out[entry.name] = entry.failure
            elif entry.attempts:
                counts["cleaned"] += 1
                totals += [entry.measures[key] for key in MEASURES]
            else:
                counts["without_markers"] += 1
        means = zip(MEASURES, (totals / max(counts["cleaned"], 1)).tolist(), strict=True)
        self.summary = {"backend": self.inpainter.name, **self.inpainter.summary(), **counts}
        self.summary |= {"means": dict(means), "left_out": left_out, "notes": self.notes}
        write_json(self.report / "report.json", self.summary)
        rows = ((*entry[:3], *map(entry.measures.get, MEASURES)) for entry in self.ledger.entries())
        write_csv(self.report / "frames.csv", ("frame", "attempts", "failure", *MEASURES), rows)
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
    job: Mapping[str, object],
    *,
    overwrite: bool,
    report_files: Sequence[str] = (),
) -> Iterator[Conversion]:
    """Start or resume a job on the first of `inputs`. Its results get their names when it ends."""
    job = {**job, "source": str(inputs[0].resolve()), "backend": inpainter.name}
    job |= {"model": inpainter.summary().get("model"), "checks": CHECKS_VERSION}
    check_output(out, overwrite=overwrite, inputs=inputs)
    names = [*FILES, *report_files]
    check_report(report_path(out), names, overwrite=overwrite, inputs=inputs)
    writes = ("ledger.sqlite", "ledger.sqlite-*", "output", "report", "pairs")
    with resumable_work(out, job, overwrite=overwrite, inputs=inputs, writes=writes) as folder:
        conversion = Conversion(inpainter, folder, out.name)
        with closing(conversion.ledger):
            yield conversion
            conversion.write_report()
        place_report(conversion.report, report_path(out), names)
        move_into_place(conversion.output, out, overwrite=overwrite)


def dry_run(tasks: Iterable[Task], total: int, inpainter: Inpainter) -> dict[str, int]:
    """Count the frames that would be sent to an inpainter, and send none."""
    counts = dict.fromkeys(("frames", "with_markers", "requests"), 0)
    with progress_bar("count", total=total) as bar, _pool(2) as pool:
        for still in with_neighbours(_in_order(pool, _search, tasks, 2)):
            _, frame = still.item
            counts["frames"] += 1
            if isinstance(frame, MarkedFrame) and (still.sheets or inspect(frame.image)):
                counts["with_markers"] += 1
                counts["requests"] += inpainter.needs_request(frame.image)
            bar.update()
    return counts


def _search(task: Task) -> Still[Loaded]:
    try:
        frame = task.load()
    except ImageError as error:
        return Still((task, error), task.stream)
    # A label places its board better than a neighbouring frame can.
    grey = None if isinstance(frame.board, Sheet) else as_grey(frame.image)
    return Still((task, frame), task.stream, grey, frame.sheets())


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(workers)
    try:
        with single_threaded_helpers():
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(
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
