"""What an evaluation has counted so far, and its summary."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import KnownObject
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, TRUTH_COLOUR, draw_outline
from afpose_core.evaluation.metrics import is_wrong
from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.scoring.bop import recalled
from afpose_core.evaluation.scoring.instances import (
    InstanceResult,
    judged_points,
    score_sample,
    summarise,
)
from afpose_core.evaluation.scoring.matching import match
from afpose_core.evaluation.scoring.records import FrameRecord
from afpose_core.evaluation.scoring.stability import Stability
from afpose_core.evaluation.scoring.worst_frames import WorstFrames
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection
from afpose_core.observation import Observation

CLOSE_UP_PIXELS = 360
PER_FRAME_KEYS = ("by_frame", "frame_records")


class JudgedPose(NamedTuple):
    """A published pose: whether it is of a true instance, and whether it is of any use."""

    object: str
    score: float
    is_matched: bool
    is_right: bool
    is_complete: bool


@dataclass
class Evaluation:
    """A row for every true instance, a verdict on every pose, and counts of what was not scored.

    It has no `objects` if there is no truth. `parts` are the summaries of those merged into it.
    """

    objects: Mapping[str, KnownObject]
    rows: list[InstanceResult] = field(default_factory=list)
    records: dict[str, FrameRecord] = field(default_factory=dict)
    verdicts: list[JudgedPose] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)
    frames_scored: int = 0
    complete_truth: bool = True
    truth: str | None = None
    split_rule: str | None = None
    evidence: Counter[str] = field(default_factory=Counter)
    recalls: dict[tuple[str, str], Array] = field(default_factory=dict)
    steadiness: Stability | None = None
    worst: WorstFrames = field(default_factory=WorstFrames)
    worst_moments: WorstFrames = field(default_factory=WorstFrames)
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)
    failed_bags: dict[str, str] = field(default_factory=dict)

    def add(self, sample: Sample, detections: Sequence[Detection]) -> list[InstanceResult]:
        """Score a frame's detections, which are in the camera's frame and best first."""
        self.evidence.update(kind for one in detections for kind in one.evidence)
        self.frames_scored += bool(self.objects)
        rows = list(score_sample(sample, detections, self.objects))
        self.records[sample.name] = FrameRecord.from_sample(sample, rows)
        for known in self.objects.values():
            self._judge(sample, [one for one in detections if one.object == known.name], known)
            self._recall(sample, [row for row in rows if row.known is known], known)
        for row in rows if sample.observe else ():
            errors, verdict = row.errors, "missed"
            if errors:
                verdict = f"{errors.translation_mm:.0f} mm, {errors.rotation_deg:.1f} deg"
            self.worst.offer(
                row.distance,
                f"{row.known.name} {verdict}: {row.frame}",
                partial(_outlined, sample, row),
            )
        self.rows += rows
        return rows

    def merge(self, other: Evaluation, name: str) -> None:
        prefix, scene = f"{name}: ", len(self.parts)
        self.parts[name] = {k: x for k, x in other.summary().items() if k not in PER_FRAME_KEYS}
        self.rows += [replace(row, frame=prefix + row.frame, scene=scene) for row in other.rows]
        self.seconds |= {prefix + frame: seconds for frame, seconds in other.seconds.items()}
        self.verdicts += other.verdicts
        self.frames_scored += other.frames_scored
        for frame, record in other.records.items():
            self.records[prefix + frame] = record.model_copy(update={"bag": name})
        self.counts.update(other.counts)
        self.evidence.update(other.evidence)
        for key, pair in other.recalls.items():
            self.recalls[key] = self.recalls.get(key, 0) + pair
        self.worst.merge(other.worst, prefix)
        self.worst_moments.merge(other.worst_moments, prefix)
        if other.steadiness:
            self.steadiness = self.steadiness or Stability()
            self.steadiness.merge(other.steadiness, prefix)

    def judged(self) -> list[tuple[float, bool]]:
        """Return the score of each pose that can be judged, and whether it was not wrong."""
        return [(x.score, x.is_right) for x in self.verdicts if x.is_matched or x.is_complete]

    def summary(self) -> dict[str, Any]:
        summary = self._accuracy(self.objects) if self.objects else {}
        summary |= self.steadiness.summary() if self.steadiness else {}
        summary |= {**self.counts, "evidence": dict(self.evidence)}
        if recorded := self.counts["frames_recorded"]:
            summary["judged_share"] = self.counts["frames_judged"] / recorded
        summary |= {"complete_truth": self.complete_truth} if self.objects else {}
        summary |= {"truth": self.truth} if self.truth else {}
        summary |= {"split_rule": self.split_rule} if self.split_rule else {}
        summary |= {"objects": {name: self._accuracy([name]) for name in self.objects}}
        summary |= {"bags": self.parts} if self.parts else {}
        summary |= {"failed_bags": self.failed_bags} if self.failed_bags else {}
        summary["by_frame"] = self._by_frame()
        summary["frame_records"] = {
            frame: record.model_dump(mode="json", exclude_defaults=True)
            for frame, record in self.records.items()
        }
        return {"frames": len(summary["by_frame"])} | summary

    def _accuracy(self, names: Collection[str]) -> dict[str, Any]:
        verdicts = [one for one in self.verdicts if one.object in names]
        judged = [one for one in verdicts if one.is_matched or one.is_complete]
        can_tell = all(one.is_complete for one in verdicts) or any(x.is_complete for x in verdicts)
        recalls = {}
        for error in ("mssd", "mspd", "vsd"):
            pairs = [self.recalls.get((name, error), np.zeros(2)) for name in names]
            found, total = np.sum(pairs, axis=0)
            recalls[f"{error}_recall"] = float(found / total) if total else None
        known = [value for value in recalls.values() if value is not None]
        return summarise([row for row in self.rows if row.known.name in names]) | {
            "frames": self.frames_scored,
            **recalls,
            "average_recall": float(np.mean(known)) if len(known) == len(recalls) else None,
            "published": len(judged),
            "wrong": sum(not one.is_right for one in judged),
            "false_positives": sum(not one.is_matched for one in judged) if can_tell else None,
            "unjudged": len(verdicts) - len(judged),
        }

    def _by_frame(self) -> dict[str, float]:
        """Return each frame's share of instances that pass ADD, or with no truth have a pose."""
        passes = defaultdict(list)
        for row in self.rows:
            passes[row.frame].append(row.correct)
        if self.steadiness and not self.objects:
            for moments in self.steadiness.threads.values():
                for moment in moments:
                    passes[moment.frame].append(moment.pose is not None)
        return {frame: sum(one) / len(one) for frame, one in passes.items()}

    def _judge(self, sample: Sample, detections: Sequence[Detection], known: KnownObject) -> None:
        truths = [truth.pose for truth in sample.truths if truth.name == known.name]
        pairs, facts = (
            match([one.pose for one in detections], truths, known),
            (judged_points(known), known.symmetries, known.diameter),
        )
        for index, one in enumerate(detections):
            is_right = index in pairs and not is_wrong(one.pose, truths[pairs[index]], *facts)
            is_complete, record = sample.is_complete is not False, self.records[sample.name]
            self.verdicts.append(
                JudgedPose(known.name, one.score, index in pairs, is_right, is_complete)
            )
            if not is_right:
                (record.wrong if is_complete or index in pairs else record.unjudged).append(
                    known.name
                )

    def _recall(self, sample: Sample, rows: Sequence[InstanceResult], known: KnownObject) -> None:
        found = sorted((row.detection for row in rows if row.detection), key=lambda x: -x.score)
        depth = sample.read_depth() if rows and sample.read_depth else None
        truths = [row.truth.pose for row in rows]
        for error, count in recalled(
            [one.pose for one in found], truths, known, sample.camera, depth
        ).items():
            key = known.name, error
            self.recalls[key] = self.recalls.get(key, 0) + np.array([count, len(truths)])


def _outlined(sample: Sample, row: InstanceResult) -> Image:
    """Draw the part of the frame around an instance: its truth in white, its estimate in yellow."""
    seen, mesh = cast("Callable[[], Observation]", sample.observe)(), row.known.mesh
    outlines = [(row.truth.pose, TRUTH_COLOUR)]
    outlines += [(row.detection.pose, ESTIMATE_COLOUR)] if row.detection else []
    centre = row.truth.pose.apply(mesh.centre)
    view = View.from_target(centre, span=2.2 * row.known.diameter, pixels=CLOSE_UP_PIXELS)
    canvas = seen.seen_by(view).copy()
    for pose, colour in outlines:
        draw_outline(canvas, view.camera, view.pose_in_view(pose), mesh, colour)
    return canvas
