"""Does a model read the object, or the scene around it?"""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Image
from afpose_core.datasets import Dataset, Frame
from afpose_core.drawing.heatmaps import coloured, full_range
from afpose_core.errors import BoardError, SettingsError
from afpose_core.evaluation.audit.attention import Attention, earliest_maps, evenly, frame_regions
from afpose_core.evaluation.audit.scene_following import MOTIONS, scene_following
from afpose_core.evaluation.datasets.samples import frame_sample
from afpose_core.evaluation.intervals import bootstrap_interval, share_interval
from afpose_core.evaluation.reports.pages import write_page
from afpose_core.evaluation.scene_edits import over_background
from afpose_core.evaluation.scoring.instances import InstanceResult, score_sample, summarise
from afpose_core.files.documents import write_json
from afpose_core.geometry import Pose
from afpose_core.geometry.board import Board
from afpose_core.inference.detection import best_detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.markers.boards.survey import find_board, marker_density, posed_frames
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.markers.removal.cleaning import MarkedFrame, clean_frame
from afpose_core.markers.removal.masks import REGIONS
from afpose_core.progress import progress_bar
from afpose_core.render.scenery import Scenery
from afpose_core.saliency import TASKS
from afpose_core.saliency.explainer import Explainer

logger = logging.getLogger(__name__)

CONDITIONS = ("original", "markers_removed", "background_replaced")
MAX_FOLLOWING = 0.1
MAX_ADD_DROP = 0.1


@dataclass(frozen=True)
class Audit:
    """The findings as JSON, and captioned pictures for each section of the page."""

    findings: dict[str, Any]
    pictures: dict[str, list[tuple[str, Image]]]


def audit_model(
    estimator: PoseEstimator, dataset: Dataset, *, board: Board | None = None, frames: int = 100
) -> Audit:
    """Audit a model on evenly spaced frames of a dataset with one object."""
    if len(dataset.objects) != 1:
        raise SettingsError("an audit is of one object: choose it with --object")
    (known,) = dataset.objects.values()
    posed = posed_frames(dataset.frames, known.id)
    if not posed:
        raise SettingsError(f"an audit needs frames that show {known.name} exactly once")
    try:
        board = board or find_board(posed)
    except BoardError as error:
        logger.info("Auditing without a board: %s", error)
    auditor, chosen = _Auditor(estimator, dataset, board), evenly(posed, frames)
    with progress_bar("audit", total=len(chosen)) as bar:
        for frame, pose in chosen:
            auditor.add(frame, pose)
            bar.update()
    accuracy = {name: _accuracy(rows) for name, rows in auditor.rows.items()}
    following = {name: _estimate(auditor.following[name], np.median) for name in MOTIONS}
    overall = max((one["value"] for one in following.values() if one), default=None)
    findings = {
        "model": estimator.model.folder.resolve().name,
        **dataset.description(),
        "frames": len(chosen),
        "object": known.name,
        **verdict(accuracy, following),
        "follows_scene": overall,
        "following": following,
        "accuracy": accuracy,
        "region_scores": auditor.attention.mean_scores(),
    }
    maps = auditor.attention.pictures()
    if board is not None:
        maps.append(("Marker density", coloured(full_range(marker_density(board, chosen)))))
    return Audit(findings, {"conditions": auditor.examples, "maps": maps})


def write_audit(folder: Path, audit: Audit) -> None:
    folder.mkdir()
    limits = {"max_following": MAX_FOLLOWING, "max_add_drop": MAX_ADD_DROP}
    values = audit.findings | limits | {"pictures": audit.pictures, "regions": REGIONS}
    write_page(folder / "audit.html", "audit.html", **values)
    write_json(folder / "audit.json", audit.findings)


def verdict(accuracy: dict[str, Any], following: dict[str, Any]) -> dict[str, Any]:
    """Flag a model for an effect that is large, and whose 95% interval leaves out chance."""
    original, reasons = accuracy["original"], []
    for motion, share in following.items():
        if share and share["value"] > MAX_FOLLOWING and share["interval"][0] > 0:
            reasons.append(f"Its pose follows {share['value']:.0%} of the scene's {motion} motion.")
    for name, change in zip(
        CONDITIONS[1:], ("markers removed", "background replaced"), strict=True
    ):
        after = accuracy.get(name, original)
        dropped = original["add"] - after["add"] > MAX_ADD_DROP
        if dropped and after["add_interval"][1] < original["add_interval"][0]:
            reasons.append(
                f"With the {change}, ADD falls from {original['add']:.2f} to {after['add']:.2f}."
            )
    if reasons:
        return {"verdict": "reads the scene", "reasons": reasons}
    if not all(following.values()):
        return {"verdict": "inconclusive", "reasons": ["It found the object in too few frames."]}
    reasons = ["Moving, cleaning or replacing the scene made no clear difference to its poses."]
    return {"verdict": "reads the object", "reasons": reasons}


class _Auditor:
    def __init__(self, estimator: PoseEstimator, dataset: Dataset, board: Board | None) -> None:
        self._estimator, self._dataset, self._board = estimator, dataset, board
        (self._known,) = dataset.objects.values()
        self._explainer = Explainer(estimator)
        # Another seed than training's default, so that no model has seen these backgrounds.
        self._scenery, self._rng = Scenery(2**31, stock=40), np.random.default_rng(0)
        self.rows: dict[str, list[InstanceResult]] = defaultdict(list)
        self.following: dict[str, list[float]] = defaultdict(list)
        self.attention = Attention()
        self.examples: list[tuple[str, Image]] = []

    def add(self, frame: Frame, pose: Pose) -> None:
        known, camera, image = self._known, frame.camera, frame.read_image()
        parts = frame_regions(self._dataset, frame, pose, self._board)
        mask = parts["object"]
        sheet = Sheet.from_board(self._board, pose, camera) if self._board else None
        cleaned = clean_frame(MarkedFrame(image, sheet, mask), LocalInpainter()).image
        pasted = over_background(
            image, mask, self._scenery.background(self._rng, camera.known_size)
        )
        versions = zip(CONDITIONS, (image, cleaned, pasted), strict=True)
        pictures = {name: picture for name, picture in versions if picture is not None}
        self.examples = self.examples or [
            (n.replace("_", " ").capitalize(), x) for n, x in pictures.items()
        ]
        for name, picture in pictures.items():
            found = self._estimator.estimate(picture, camera)
            sample = frame_sample(self._dataset, frame)
            self.rows[name] += score_sample(sample, found, {known.name: known})
            if name == "original" and (best := best_detection(found, known.name)):
                maps = earliest_maps(self._explainer, image, camera, best, TASKS)
                self.attention.add(maps, parts)

        def estimate(picture: Image) -> Pose | None:
            best = best_detection(self._estimator.estimate(picture, camera), known.name)
            return best.pose if best else None

        shares = scene_following(estimate, image, camera, mask, truth=pose, known=known)
        for motion, share in shares.items():
            self.following[motion].append(share)


def _estimate(values: Sequence[float], statistic: Callable[..., Any]) -> dict[str, Any] | None:
    if (interval := bootstrap_interval(statistic, values)) is None:
        return None
    return {"value": float(statistic(values)), "interval": interval, "frames": len(values)}


def _accuracy(rows: Sequence[InstanceResult]) -> dict[str, Any]:
    summary, errors = summarise(rows), [row.errors for row in rows if row.errors]
    values: dict[str, Sequence[float]] = {
        "mte_mm": [one.translation_mm for one in errors],
        "mre_deg": [one.rotation_deg for one in errors],
    }
    intervals = {f"{key}_interval": bootstrap_interval(np.mean, x) for key, x in values.items()}
    intervals["add_interval"] = share_interval(sum(row.correct for row in rows), len(rows))
    return {key: summary[key] for key in ("frames", "missed", "add", *values)} | intervals
