"""An evaluation as a table, and as a folder of files."""

from collections.abc import Mapping
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from afpose_core.drawing.figures import figure
from afpose_core.evaluation.evaluate import Evaluation
from afpose_core.evaluation.scoring import Errors, Row
from afpose_core.files.documents import write_json
from afpose_core.files.images import write_image
from afpose_core.files.tables import figure_text, markdown_table, write_csv

# Each figure's key, heading and digits.
COLUMNS = (
    ("frames", "Frames", 0),
    ("missed", "Missed", 0),
    ("published", "Published", 0),
    ("wrong", "Wrong", 0),
    ("add", "ADD", 3),
    ("add_s", "ADD-S", 3),
    ("mte_mm", "MTE mm", 1),
    ("mre_deg", "MRE deg", 2),
    ("projection_5px", "2D 5 px", 3),
    ("within_5cm_5deg", "5 cm 5 deg", 3),
    ("mssd_recall", "MSSD", 3),
    ("mspd_recall", "MSPD", 3),
)
UNSCORED = {
    "frames_without_truth": "had no true pose",
    "frames_unreadable": "could not be read",
}


def summary_table(summary: Mapping[str, Any]) -> str:
    parts = list(summary["objects"].items())
    parts += [("all", summary)] if len(parts) > 1 else []
    rows = ([name, *(figure_text(part[key], n) for key, _, n in COLUMNS)] for name, part in parts)
    table = markdown_table(["Object", *(heading for _, heading, _ in COLUMNS)], rows)
    if used := ", ".join(f"{kind} {count}" for kind, count in summary["evidence"].items()):
        table += f"\nPoses made with: {used}.\n"
    return table + "".join(
        f"\n{summary[key]} more frames {why}, and were not scored.\n"
        for key, why in UNSCORED.items()
        if summary.get(key)
    )


def write_report(folder: Path, evaluation: Evaluation) -> None:
    folder.mkdir()
    summary = evaluation.summary()
    write_json(folder / "summary.json", summary)
    (folder / "summary.md").write_text(summary_table(summary), encoding="utf-8")
    header = ["frame", "object", "found", "correct", "score", *(f.name for f in fields(Errors))]
    write_csv(folder / "frames.csv", header, map(_frame_row, evaluation.rows))
    # BOP's format is plain commas. Its numbers are written here, so they need no quoting.
    lines = ["scene_id,im_id,obj_id,score,R,t,time"]
    for row in evaluation.rows:
        if found := row.detection:
            rotation = " ".join(f"{value:.8f}" for value in found.pose.rotation.ravel())
            translation = " ".join(f"{value * 1000:.4f}" for value in found.pose.translation)
            lines.append(
                f"{row.scene},{row.number},{row.known.id},{found.score:.4f},{rotation},"
                f"{translation},{evaluation.seconds.get(row.frame, -1):.4f}"
            )
    (folder / "bop_results.csv").write_text("\n".join(lines) + "\n")
    if pictures := evaluation.worst_pictures():
        write_image(folder / "worst_frames.png", figure(pictures, columns=4))


def _frame_row(row: Row) -> list[object]:
    errors = astuple(row.errors) if row.errors else [None] * len(fields(Errors))
    score = row.detection.score if row.detection else None
    return [row.frame, row.known.name, row.detection is not None, row.correct, score, *errors]
