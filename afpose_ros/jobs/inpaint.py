"""Removing markers from a dataset or a bag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from afpose_core.datasets.parts import load_part
from afpose_core.errors import SettingsError
from afpose_core.markers.backends import make_inpainter
from afpose_core.markers.board_file import read_board
from afpose_core.markers.cleaning import Inpainter
from afpose_core.markers.conversion import dry_run, report_path
from afpose_core.markers.datasets import MarkedDataset, inpaint_dataset
from afpose_core.markers.options import GeminiOptions
from afpose_ros.bags.inpainting import Labels, MarkedBag, inpaint_bag
from afpose_ros.bags.reading import is_bag, open_bag
from afpose_ros.bags.recording import Recording
from afpose_ros.bags.topics import Sources

LISTED_FAILURES = 10


@dataclass(frozen=True)
class InpaintJob:
    source: Path
    out: Path
    objects: Sequence[str] = ()
    board: Path | None = None
    topics: Sequence[str] = ()
    sources: Sources = field(default_factory=Sources)
    mesh: Path | None = None
    units: str | None = None
    backend: str = "local"
    gemini: GeminiOptions = field(default_factory=GeminiOptions)
    dry_run: bool = False
    overwrite: bool = False


def run_inpaint(job: InpaintJob) -> dict[str, Any]:
    """Do the job, or for a dry run count its frames, and return the summary."""
    inpainter = make_inpainter(job.backend, job.gemini)
    if is_bag(job.source):
        return _bag(job, inpainter)
    if job.topics or job.mesh:
        raise SettingsError(f"{job.source} is not a bag, so --topic and --mesh do not apply")
    marked = MarkedDataset(job.source, job.objects, read_board(job.board) if job.board else None)
    if job.dry_run:
        return dry_run(marked.tasks(job.out), marked.total, inpainter)
    return inpaint_dataset(marked, job.out, inpainter, overwrite=job.overwrite)


def _bag(job: InpaintJob, inpainter: Inpainter) -> dict[str, Any]:
    board = read_board(job.board) if job.board else None
    mesh = load_part(job.mesh, units=job.units).mesh if job.mesh else None
    with open_bag(job.source) as bag:
        name = job.objects[0] if job.objects else ""
        labels = Labels(Recording(bag, job.sources, name), board, mesh) if board or mesh else None
        marked = MarkedBag(bag, job.topics, labels)
        if job.dry_run:
            return dry_run(marked.tasks(), marked.total, inpainter)
        return inpaint_bag(marked, job.out, inpainter, overwrite=job.overwrite)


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
        f"The full report and the contact sheet are in {report_path(job.out)}",
    ]
    return "\n".join(lines)
