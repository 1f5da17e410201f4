"""Cleaning many frames: several at a time, resumably, and with a report."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Image
from afpose_core.drawing.figures import figure
from afpose_core.errors import ImageError
from afpose_core.files.documents import write_json
from afpose_core.files.images import encode_png, read_image, write_image
from afpose_core.files.outputs import check_output, move_into_place, resumable_work, staged_output
from afpose_core.files.tables import write_csv
from afpose_core.hardware import single_threaded_helpers
from afpose_core.markers.cleaning import Inpainter, MarkedFrame, Outcome, clean_frame
from afpose_core.markers.ledger import Ledger
from afpose_core.markers.masks import paintable
from afpose_core.progress import progress_bar

SHEET_PAIRS = 12
MEASURES = (
    "difference_all",
    "difference_markers",
    "difference_rest",
    "misalignment_px",
    "detail_correlation",
    "markers_remaining",
)


@dataclass(frozen=True)
class Task:
    """One frame. `keep` stores its result, or returns bytes for the ledger to hold."""

    key: str
    name: str
    load: Callable[[], MarkedFrame]
    keep: Callable[[Outcome], bytes | None]


class Conversion:
    """A job in progress. It builds its result at `output`, and may add files to `report`."""

    def __init__(self, inpainter: Inpainter, folder: Path, name: str) -> None:
        self.inpainter, self.ledger = inpainter, Ledger(folder / "ledger.sqlite")
        self.output, self.report = folder / "output" / name, folder / "report"
        self.summary: dict[str, Any] = {}
        self._pairs = folder / "pairs"
        for made in (self.output.parent, self.report, self._pairs):
            made.mkdir(exist_ok=True)

    def run(self, tasks: Iterable[Task], total: int) -> None:
        """Clean the frames that are not done yet. Only a few are ever in memory."""
        waiting: deque[tuple[Task, Future[tuple[Outcome, bytes | None]]]] = deque()
        pool = ThreadPoolExecutor(self.inpainter.workers)

        def settle(backlog: int) -> None:
            while len(waiting) > backlog:
                task, future = waiting.popleft()
                self.ledger.record(task.key, task.name, *future.result())
                bar.update()

        try:
            with progress_bar("inpaint", total=total) as bar, single_threaded_helpers():
                for index, task in enumerate(tasks):
                    if task.key in self.ledger:
                        bar.update()
                        continue
                    slot = index * SHEET_PAIRS // max(total, 1)
                    waiting.append((task, pool.submit(self._clean, task, slot)))
                    settle(self.inpainter.workers)
                settle(0)
        finally:
            pool.shutdown(cancel_futures=True)

    def _clean(self, task: Task, slot: int) -> tuple[Outcome, bytes | None]:
        try:
            frame = task.load()
        except ImageError as error:
            return Outcome(None, failure=str(error)), None
        outcome = clean_frame(frame, self.inpainter)
        if outcome.image is None:
            return outcome, None
        path = self._pairs / f"{slot:02}{'_marked' if outcome.attempts else ''}.png"
        if not path.exists():
            pair = [(f"{task.name}, before", frame.image), ("after", outcome.image)]
            with staged_output(path, overwrite=True) as staged:
                staged.write_bytes(encode_png(figure(pair, columns=2, width=400)))
        return outcome, task.keep(outcome)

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
        self.summary |= {"means": dict(means), "left_out": left_out}
        write_json(self.report / "report.json", self.summary)
        rows = ((*entry[:3], *map(entry.measures.get, MEASURES)) for entry in self.ledger.entries())
        write_csv(self.report / "frames.csv", ("frame", "attempts", "failure", *MEASURES), rows)
        # Of each stretch of the input, show a frame that had markers if there was one.
        paths = {path.name[:2]: path for path in sorted(self._pairs.glob("[0-9]*.png"))}
        pairs: list[tuple[str, Image]] = [("", read_image(path)) for path in paths.values()]
        if pairs:
            write_image(self.report / "contact_sheet.png", figure(pairs, columns=2, width=804))


def report_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.report")


@contextmanager
def converting(
    source: Path, out: Path, inpainter: Inpainter, job: Mapping[str, object], *, overwrite: bool
) -> Iterator[Conversion]:
    """Start or resume a job. When it ends, its output and report get their real names."""
    job = {**job, "source": str(source.resolve()), "backend": inpainter.name}
    job["model"] = inpainter.summary().get("model")
    is_report = (report_path(out) / "report.json").is_file()
    check_output(report_path(out), overwrite=overwrite or is_report, inputs=[source])
    writes = ("ledger.sqlite", "ledger.sqlite-*", "output", "report", "pairs")
    with resumable_work(out, job, overwrite=overwrite, inputs=[source], writes=writes) as folder:
        conversion = Conversion(inpainter, folder, out.name)
        with closing(conversion.ledger):
            yield conversion
            conversion.write_report()
        move_into_place(conversion.report, report_path(out))
        move_into_place(conversion.output, out, overwrite=overwrite)


def dry_run(tasks: Iterable[Task], total: int, inpainter: Inpainter) -> dict[str, int]:
    """Count the frames that would be sent to an inpainter, and send none."""
    counts = dict.fromkeys(("frames", "with_markers", "requests"), 0)
    with progress_bar("count", total=total) as bar:
        for task in tasks:
            counts["frames"] += 1
            with suppress(ImageError):
                frame = task.load()
                if paintable(frame.image, frame.sheets(), frame.protected).any():
                    counts["with_markers"] += 1
                    counts["requests"] += inpainter.needs_request(frame.image)
            bar.update()
    return counts
