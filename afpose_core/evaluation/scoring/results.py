"""What an evaluation has counted so far, and its summary."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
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
from afpose_core.evaluation.scoring.misses import NO_POSE, count_reasons, miss_reason
from afpose_core.evaluation.scoring.records import FrameRecord
from afpose_core.evaluation.scoring.stability import Stability
from afpose_core.evaluation.scoring.worst_frames import WorstFrames
from afpose_core.inference.detection import Detection
from afpose_core.inference.findings import Findings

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
    """A row for every true instance, a judgement of every pose, and counts of what was not scored.

    It has no `objects` if there is no truth. `parts` are the summaries of those merged into it.
    `miss_reasons` has a sentence for each miss, or with no truth for each frame with no pose.
    """

    objects: Mapping[str, KnownObject]
    rows: list[InstanceResult] = field(default_factory=list)
    records: dict[str, FrameRecord] = field(default_factory=dict)
    poses: list[JudgedPose] = field(default_factory=list)
    miss_reasons: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)
    frames_scored: int = 0
    complete_truth: bool = True
    truth: str | None = None
    split_rule: str | None = None
    evidence: Counter[str] = field(default_factory=Counter)
    recalls: dict[tuple[str, str], Array] = field(default_factory=dict)
    stability: Stability | None = None
    worst: WorstFrames = field(default_factory=WorstFrames)
    worst_moments: WorstFrames = field(default_factory=WorstFrames)
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)
    failed_bags: dict[str, str] = field(default_factory=dict)

    def add(
        self, sample: Sample, detections: Sequence[Detection], why: Findings | str = NO_POSE
    ) -> list[InstanceResult]:
        """Score a frame's detections, which are in the camera's frame and best first.

        `why` is the reason for any miss, or the findings to look each one's up in.
        """
        self.evidence.update(kind for one in detections for kind in one.evidence)
        self.frames_scored += bool(self.objects)
        rows = [_explained(row, why) for row in score_sample(sample, detections, self.objects)]
        self.miss_reasons += [row.miss_reason for row in rows if not row.detection]
        self.records[sample.name] = FrameRecord.from_sample(sample, rows)
        for known in self.objects.values():
            self._judge(sample, [one for one in detections if one.object == known.name], known)
            self._recall(sample, [row for row in rows if row.known is known], known)
        for row in rows:
            self.worst.offer_instance(sample, row)
        self.rows += rows
        return rows

    def merge(self, other: Evaluation, name: str) -> None:
        prefix, scene = f"{name}: ", len(self.parts)
        self.parts[name] = {k: x for k, x in other.summary().items() if k not in PER_FRAME_KEYS}
        self.rows += [replace(row, frame=prefix + row.frame, scene=scene) for row in other.rows]
        self.seconds |= {prefix + frame: seconds for frame, seconds in other.seconds.items()}
        self.poses += other.poses
        self.miss_reasons += other.miss_reasons if other.objects or not self.objects else []
        self.frames_scored += other.frames_scored
        for frame, record in other.records.items():
            self.records[prefix + frame] = record.model_copy(update={"bag": name})
        self.counts.update(other.counts)
        self.evidence.update(other.evidence)
        for key, pair in other.recalls.items():
            self.recalls[key] = self.recalls.get(key, 0) + pair
        self.worst.merge(other.worst, prefix)
        self.worst_moments.merge(other.worst_moments, prefix)
        if other.stability:
            self.stability = self.stability or Stability()
            self.stability.merge(other.stability, prefix)

    def judged(self) -> list[tuple[float, bool]]:
        """Return the score of each pose that can be judged, and whether it was not wrong."""
        return [(x.score, x.is_right) for x in self.poses if x.is_matched or x.is_complete]

    def summary(self) -> dict[str, Any]:
        summary = self._accuracy(self.objects) if self.objects else {}
        summary |= self.stability.summary() if self.stability else {}
        summary["missed_by_reason"] = count_reasons(self.miss_reasons)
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
        poses = [one for one in self.poses if one.object in names]
        judged = [one for one in poses if one.is_matched or one.is_complete]
        can_tell = all(one.is_complete for one in poses) or any(x.is_complete for x in poses)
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
            "unjudged": len(poses) - len(judged),
        }

    def _by_frame(self) -> dict[str, float]:
        """Return each frame's share of instances that pass ADD, or with no truth have a pose."""
        passes = defaultdict(list)
        for row in self.rows:
            passes[row.frame].append(row.correct)
        if self.stability and not self.objects:
            for points in self.stability.trajectories.values():
                for point in points:
                    passes[point.frame].append(point.pose is not None)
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
            self.poses.append(
                JudgedPose(known.name, one.score, index in pairs, is_right, is_complete)
            )
            if not is_right:
                names = record.wrong if is_complete or index in pairs else record.unjudged
                names.append(known.name)

    def _recall(self, sample: Sample, rows: Sequence[InstanceResult], known: KnownObject) -> None:
        found = sorted((row.detection for row in rows if row.detection), key=lambda x: -x.score)
        depth = sample.read_depth() if rows and sample.read_depth else None
        poses, truths = [one.pose for one in found], [row.truth.pose for row in rows]
        counts = recalled(
            poses,
            truths,
            known,
            sample.camera,
            depth,
            visibility_tolerance=sample.visibility_tolerance,
        )
        for error, count in counts.items():
            key = known.name, error
            self.recalls[key] = self.recalls.get(key, 0) + np.array([count, len(truths)])


def _explained(row: InstanceResult, why: Findings | str) -> InstanceResult:
    if row.detection:
        return row
    reason = why if isinstance(why, str) else miss_reason(why, row.truth.pose, row.known)
    return replace(row, miss_reason=reason)
