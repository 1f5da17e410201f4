"""Removing markers from a dataset or a bag."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from afpose_core.datasets.parts import load_part
from afpose_core.errors import SettingsError
from afpose_core.files.inputs import named_path
from afpose_core.geometry.board import Board
from afpose_core.markers.batch.conversion import dry_run
from afpose_core.markers.batch.datasets import MarkedDataset, inpaint_dataset
from afpose_core.markers.batch.reports import report_path
from afpose_core.markers.boards.board_file import read_any_board
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.inpainters.backends import make_inpainter
from afpose_core.markers.inpainters.options import GeminiOptions
from afpose_core.markers.removal.cleaning import Inpainter
from afpose_ros.bags.inpainting import BagLabels, MarkedBag, inpaint_bag
from afpose_ros.bags.paths import is_bag
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.recording import Recording
from afpose_ros.bags.selection import TopicOptions, select
from afpose_ros.bags.topics import Sources
from afpose_ros.parameters.groups import BackendParameters
from afpose_ros.parameters.jobs import InpaintParameters

LISTED_FAILURES = 10


@dataclass(frozen=True)
class InpaintJob:
    source: Path
    out: Path
    objects: Sequence[str] = ()
    board: Path | None = None
    topic_options: TopicOptions = field(default_factory=TopicOptions)
    sources: Sources = field(default_factory=Sources)
    calibration: Path | None = None
    mesh: Path | None = None
    units: str | None = None
    backend: str = "local"
    gemini: GeminiOptions = field(default_factory=GeminiOptions)
    dry_run: bool = False
    overwrite: bool = False

    @classmethod
    def from_parameters(cls, parameters: InpaintParameters) -> Self:
        if parameters.bag is None or parameters.out is None:
            raise SettingsError("set the parameters `bag` and `out`")
        return cls(
            source=parameters.bag,
            out=parameters.out,
            objects=parameters.object,
            board=parameters.board,
            topic_options=TopicOptions(
                parameters.topics, parameters.copy_unchecked, parameters.leave_out
            ),
            sources=Sources.from_parameters(parameters),
            calibration=named_path(parameters.calibration) if parameters.calibration else None,
            mesh=parameters.mesh,
            units=parameters.units,
            backend=parameters.backend,
            gemini=gemini_options(parameters),
            dry_run=parameters.dry_run,
            overwrite=parameters.overwrite,
        )

    @property
    def other_inputs(self) -> list[Path]:
        return [path for path in (self.board, self.mesh, self.calibration) if path]


def gemini_options(parameters: BackendParameters) -> GeminiOptions:
    limit = math.inf if parameters.max_requests < 0 else parameters.max_requests
    return GeminiOptions(parameters.gemini_model, parameters.concurrency, limit, parameters.timeout)


def run_inpaint(job: InpaintJob) -> dict[str, Any]:
    """Do the job, or for a dry run count its frames, and return the summary."""
    inpainter = make_inpainter(job.backend, job.gemini)
    board = read_any_board(job.board) if job.board else None
    if is_bag(job.source):
        return _bag(job, board, inpainter)
    if (
        job.topic_options.topics
        or job.topic_options.copy
        or job.topic_options.leave_out
        or job.mesh
    ):
        raise SettingsError(
            f"{job.source} is not a bag, so --topic, --copy, --leave-out and --mesh do not apply"
        )
    marked = MarkedDataset(job.source, job.objects, board)
    if job.dry_run:
        return dry_run(marked.tasks(), marked.total, inpainter)
    return inpaint_dataset(
        marked, job.out, inpainter, overwrite=job.overwrite, inputs=job.other_inputs
    )


def _bag(
    job: InpaintJob, board: Board | PrintedBoard | None, inpainter: Inpainter
) -> dict[str, Any]:
    mesh = load_part(job.mesh, units=job.units).mesh if job.mesh else None
    placed, printed = (board, None) if isinstance(board, Board) else (None, board)
    with open_bag(job.source) as bag:
        selection, name = select(bag, job.topic_options), job.objects[0] if job.objects else ""
        labels = (
            BagLabels(Recording(bag, job.sources, name), job.sources, placed, mesh)
            if placed or mesh
            else None
        )
        marked = MarkedBag(bag, selection, labels, printed)
        if job.dry_run:
            return dry_run(marked.tasks(), marked.total, inpainter)
        return inpaint_bag(
            marked, job.out, inpainter, overwrite=job.overwrite, inputs=job.other_inputs
        )


def describe(job: InpaintJob, summary: Mapping[str, Any]) -> str:
    if job.dry_run:
        return (
            f"{summary['with_markers']} of {summary['frames']} frames have markers. Removing them "
            f"would take {summary['requests']} requests, and more for retries. Nothing was sent."
        )
    left_out = summary["left_out"]
    lines = [
        f"Wrote {job.out}: {summary['cleaned']} frames cleaned, "
        f"{summary['without_markers']} had no markers, {len(left_out)} left out.",
        *(f"  left out {name}: {why}" for name, why in list(left_out.items())[:LISTED_FAILURES]),
        *(f"Note: {note}" for note in summary["notes"]),
        f"The full report and the contact sheet are in {report_path(job.out)}",
    ]
    return "\n".join(lines)
