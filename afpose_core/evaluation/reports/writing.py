"""An evaluation as tables, and as a folder of files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from afpose_core.drawing.figures import figure
from afpose_core.evaluation.reports.charts import charts
from afpose_core.evaluation.reports.pages import write_page
from afpose_core.evaluation.scoring.instances import InstanceResult, PoseErrors
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.files.documents import write_json
from afpose_core.files.images import write_image
from afpose_core.files.tables import figure_text, markdown_table, write_csv

# Each figure's key, heading and digits.
ACCURACY = (
    ("frames", "Frames", 0),
    ("missed", "Missed", 0),
    ("published", "Published", 0),
    ("wrong", "Wrong", 0),
    ("false_positives", "False", 0),
    ("add", "ADD", 3),
    ("add_s", "ADD-S", 3),
    ("mte_mm", "MTE mm", 1),
    ("mre_deg", "MRE deg", 2),
    ("projection_5px", "2D 5 px", 3),
    ("within_5cm_5deg", "5 cm 5 deg", 3),
    ("mssd_recall", "MSSD", 3),
    ("mspd_recall", "MSPD", 3),
    ("vsd_recall", "VSD", 3),
)
STABILITY = (
    ("share_with_pose", "With a pose", 3),
    ("first_pose_s", "First pose s", 2),
    ("losses", "Losses", 0),
    ("longest_gap_s", "Longest gap s", 2),
    ("identity_changes", "Identity changes", 0),
    ("jumps", "Jumps", 0),
    ("jitter_mm", "Jitter mm", 2),
    ("jitter_deg", "Jitter deg", 2),
)
NOTES = {
    "frames_without_truth": "{} more frames had no true pose, and were not scored.",
    "frames_unreadable": "{} more frames could not be read, and were not scored.",
    "frames_without_tf": "{} frames had no transform to the fixed frame, and so no pose.",
    "unjudged": "{} poses were of instances that have no truth, and were not judged.",
    "truth": "The truth was {}.",
    "split_rule": "{}.",
}
LISTED_FRAMES = 20

Table = tuple[list[str], list[list[str]]]


def summary_table(summary: Mapping[str, Any]) -> str:
    text = "\n".join(markdown_table(*table) for table in _tables(summary))
    return text + "".join(f"\n{note}\n" for note in _notes(summary))


def write_report(
    folder: Path, evaluation: Evaluation, summary: Mapping[str, Any], title: str
) -> None:
    folder.mkdir()
    write_json(folder / "summary.json", summary)
    (folder / "summary.md").write_text(summary_table(summary), encoding="utf-8")
    worst, moments = evaluation.worst.pictures(), evaluation.worst_moments.pictures()
    if worst or moments:
        write_image(folder / "worst_frames.png", figure(worst or moments, columns=4))
    parts = {"tables": _tables(summary), "notes": _notes(summary), "gate": summary.get("gate")}
    pictures = {"charts": list(charts(evaluation)), "worst": worst, "moments": moments}
    write_page(folder / "report.html", "report.html", title=title, **parts, **pictures)
    if evaluation.objects:
        header = [
            "frame",
            "object",
            "found",
            "correct",
            "score",
            *(f.name for f in fields(PoseErrors)),
        ]
        write_csv(folder / "frames.csv", [*header, "miss_reason"], map(_frame_row, evaluation.rows))
        (folder / "bop_results.csv").write_text("\n".join(_bop_lines(evaluation)) + "\n")


def _tables(summary: Mapping[str, Any]) -> Iterator[Table]:
    bags, objects = (list(summary.get(key, {}).items()) for key in ("bags", "objects"))
    if "add" in summary:
        parts = bags or objects
        yield _table(
            "Bag" if bags else "Object", parts + [("all", summary)] * (len(parts) > 1), ACCURACY
        )
    if "share_with_pose" in summary:
        yield _table("Bag" if bags else "Stream", [*bags, ("all", summary)], STABILITY)
    if reasons := summary["missed_by_reason"]:
        heading = "Missed" if "add" in summary else "Frames with no pose"
        yield [heading, "Reason"], [[str(count), reason] for reason, count in reasons.items()]


def _table(
    kind: str,
    parts: Sequence[tuple[str, Mapping[str, Any]]],
    columns: Sequence[tuple[str, str, int]],
) -> Table:
    columns = [
        one for one in columns if one[0] != "vsd_recall" or parts[-1][1].get(one[0]) is not None
    ]
    rows = [
        [name, *(figure_text(part.get(key), n) for key, _, n in columns)] for name, part in parts
    ]
    return [kind, *(heading for _, heading, _ in columns)], rows


def _notes(summary: Mapping[str, Any]) -> Iterator[str]:
    if used := ", ".join(f"{kind} {count}" for kind, count in summary["evidence"].items()):
        yield f"Poses made with: {used}."
    yield from (text.format(summary[key]) for key, text in NOTES.items() if summary.get(key))
    for name, why in summary.get("failed_bags", {}).items():
        yield f"{name} was not scored: {why}"
    if worse := summary.get("gate", {}).get("worse_frames"):
        more = f", and {len(worse) - LISTED_FRAMES} more" * (len(worse) > LISTED_FRAMES)
        yield f"Worse than in the baseline: {', '.join(worse[:LISTED_FRAMES])}{more}."


def _bop_lines(evaluation: Evaluation) -> Iterator[str]:
    """BOP's format is plain commas. Its numbers are written here, so they need no quoting."""
    yield "scene_id,im_id,obj_id,score,R,t,time"
    for row in evaluation.rows:
        if found := row.detection:
            rotation = " ".join(f"{value:.8f}" for value in found.pose.rotation.ravel())
            translation = " ".join(f"{value * 1000:.4f}" for value in found.pose.translation)
            yield (
                f"{row.scene},{row.number},{row.known.id},{found.score:.6f},{rotation},"
                f"{translation},{evaluation.seconds.get(row.frame, -1):.4f}"
            )


def _frame_row(row: InstanceResult) -> list[object]:
    errors = astuple(row.errors) if row.errors else [None] * len(fields(PoseErrors))
    score = row.detection.score if row.detection else None
    found = row.detection is not None
    return [row.frame, row.known.name, found, row.correct, score, *errors, row.miss_reason]
