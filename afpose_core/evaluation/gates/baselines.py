"""Comparing an evaluation with an earlier one of the same frames."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from afpose_core.evaluation.scoring.records import FrameRecord
from afpose_core.files.documents import read_json, reading

logger = logging.getLogger(__name__)

MIN_SHARED_FRAMES = 0.75
# A one-sided test at 5%, in standard deviations.
SIGNIFICANT = 1.645
# The stricter test for errors, which are compared many times over: for each bag and each object.
HIGHLY_SIGNIFICANT = 3.0
SMALL_CHANGE, LARGE_CHANGE = 0.1, 0.5
# A rise below these is of no consequence, however large it is in proportion.
NEGLIGIBLE = {"mm": 0.5, "deg": 0.25, "s": 0.1}
# Each error's key in a frame's record, the key of its mean, its name and its unit.
ERRORS = (
    ("translation_mm", "mte_mm", "the translation error", "mm"),
    ("rotation_deg", "mre_deg", "the rotation error", "deg"),
)


class Figures(BaseModel):
    """The figures that are compared, for a whole run, one bag or one object."""

    frames: int = 0
    frames_unreadable: int | None = None
    frames_without_truth: int = 0
    instances: int = 0
    published: int = 0
    wrong: int | None = None
    unjudged: int = 0
    add: float | None = None
    mssd_recall: float | None = None
    inside_95_ellipsoid: float | None = None
    mte_mm: float | None = None
    mre_deg: float | None = None
    share_with_pose: float | None = None
    losses: int | None = None
    identity_changes: int | None = None
    jumps: int | None = None
    first_pose_s: float | None = None
    longest_gap_s: float | None = None
    jitter_mm: float | None = None
    jitter_deg: float | None = None

    @property
    def usable(self) -> float | None:
        return (self.published - (self.wrong or 0)) / self.instances if self.instances else None

    @property
    def frames_in_bag(self) -> int | None:
        if self.frames_unreadable is None:
            return None
        return self.frames + self.frames_unreadable + self.frames_without_truth


class Baseline(Figures):
    """A saved summary. One from version 0.2.0 or before has no `frame_records`."""

    by_frame: dict[str, float]
    frame_records: dict[str, FrameRecord] = {}
    complete_truth: bool | None = None
    objects: dict[str, Figures] = {}
    bags: dict[str, Figures] = {}

    @classmethod
    def from_file(cls, path: Path) -> Baseline:
        document = read_json(path)
        with reading(path):
            return cls.model_validate(document)

    def compare(self, summary: Mapping[str, object]) -> tuple[list[str], list[str]]:
        """Return the ways in which a summary is worse than this one, and the frames that are."""
        now = Baseline.model_validate(summary)
        if mismatch := self._mismatch(now):
            return [mismatch], []
        if not self.frame_records:
            logger.warning(
                "The baseline is from afpose 0.2.0, and cannot show that it is of these frames, "
                "except by their names and number. Use this run's summary.json from now on."
            )
        whole, parts = _Comparison(self, now), [_Comparison(self, now, bag=x) for x in self.bags]
        if added := [name for name in now.bags if name not in self.bags]:
            logger.warning("These bags are new, and are not compared: %s", ", ".join(added))
        else:
            parts += [_Comparison(self, now, object=x) for x in self.objects if x in now.objects]
        overall = {} if added else dict(whole.failures())
        # One bag's or object's gain must not hide another's loss.
        failures = list(overall.values()) + [
            f"{part.bag or part.object}: {failure}"
            for part in parts
            for figure, failure in part.failures()
            if figure not in overall
        ]
        return failures, [name for name, drop in whole.drops().items() if drop > 0]

    def _mismatch(self, now: Baseline) -> str | None:
        """Say why two runs cannot be compared, if they cannot."""
        if (self.wrong is None) != (now.wrong is None):
            return "only one of this run and the baseline has true poses"
        if missing := [name for name in self.bags if name not in now.bags]:
            return f"the baseline has bags that were not scored now: {', '.join(missing)}"
        ours = (self.frame_records or self.by_frame).keys()
        theirs = (now.frame_records if self.frame_records else now.by_frame).keys()
        shared, total = len(ours & theirs), max(len(ours), len(theirs))
        if not shared or shared < MIN_SHARED_FRAMES * total:
            return (
                f"too little to judge: only {shared} of {total} frames were scored both now and "
                "in the baseline, which may be of another recording"
            )
        for name, record in self.frame_records.items():
            if name in theirs and not record.is_same_frame(now.frame_records[name]):
                return (
                    f"the baseline is of another recording or other labels: {name} differs in its "
                    "stamp, its true poses or its image"
                )
        for before, after in [(x, now.bags[name]) for name, x in self.bags.items()] or [
            (self, now)
        ]:
            if before.frames_in_bag != after.frames_in_bag:
                return (
                    f"the baseline is of another recording: it has {before.frames_in_bag} frames, "
                    f"and this one has {after.frames_in_bag}"
                )
        return None


@dataclass(frozen=True)
class _Comparison:
    """Two runs of the same frames: all of them, or one bag's, or one object's instances."""

    baseline: Baseline
    now: Baseline
    bag: str = ""
    object: str = ""

    def failures(self) -> Iterator[tuple[str, str]]:
        """Yield each figure that is worse, with a sentence that says so."""
        yield from self._shares()
        yield from self._wrong_poses()
        yield from self._errors()
        yield from self._stability()

    def drops(self) -> dict[str, float]:
        """Return how far each frame's result fell. One that is no longer scored fell to zero."""
        return {
            name: before - self.now.by_frame.get(name, 0)
            for name, before in self.baseline.by_frame.items()
            if not self.object and (not self.bag or name.startswith(f"{self.bag}: "))
        }

    def _figures(self) -> list[Figures]:
        return [
            run.bags[self.bag] if self.bag else run.objects[self.object] if self.object else run
            for run in (self.baseline, self.now)
        ]

    def _shared_records(self) -> Iterator[tuple[str, FrameRecord]]:
        earlier = self.baseline.frame_records or self.baseline.by_frame
        for name, record in self.now.frame_records.items():
            if name in earlier and self.bag in ("", record.bag):
                yield name, record

    def _shares(self) -> Iterator[tuple[str, str]]:
        before, after = self._figures()
        drops, count = list(self.drops().values()), before.instances or before.frames
        worse, better = sum(x > 0 for x in drops), sum(x < 0 for x in drops)
        main = "share_with_pose" if before.wrong is None else "add"
        names = {
            main: "ADD" if main == "add" else "the share of frames with a pose",
            "usable": "the share of instances with a usable pose",
            "mssd_recall": "the MSSD recall",
        }
        is_significant = sum(drops) > SIGNIFICANT * math.hypot(*drops)
        for key, name in names.items():
            old, new = getattr(before, key), getattr(after, key)
            if old is None or new is None:
                continue
            text = f"{name} fell from {old:.3g} to {new:.3g}"
            if key == main and drops:
                text += f": {worse} frames got worse than in the baseline, and {better} better"
            lost = round(old - new, 9)
            # A single instance more or less is noise, unless it is half of all that passed.
            limit = SMALL_CHANGE if lost * count > 1.5 else LARGE_CHANGE
            if (lost > 0 and lost >= round(limit * old, 9)) or (key == main and is_significant):
                yield key, text
        old, new = before.inside_95_ellipsoid, after.inside_95_ellipsoid
        if old and new is not None and new <= LARGE_CHANGE * old:
            yield "covariance", f"errors inside the 95% ellipsoid fell from {old:.3g} to {new:.3g}"

    def _wrong_poses(self) -> Iterator[tuple[str, str]]:
        before = self._figures()[0]
        if before.wrong is None:
            return
        was_complete = self.baseline.complete_truth
        if was_complete is None:
            was_complete = not before.unjudged
        # If only one run calls a pose with no truth wrong, count such poses in both.
        with_unjudged = was_complete != self.now.complete_truth
        names = [
            name
            for _, record in self._shared_records()
            for name in record.wrong + record.unjudged * with_unjudged
            # Version 0.2.0 did not score an object that is in no frame.
            if self.baseline.frame_records or self.now.objects[name].instances
        ]
        old = before.wrong + before.unjudged * with_unjudged
        if (new := names.count(self.object) if self.object else len(names)) > old:
            yield "wrong", f"wrong poses rose from {old} to {new}"

    def _errors(self) -> Iterator[tuple[str, str]]:
        """Compare the instances that both runs found, so that finding a hard one costs nothing."""
        for key, mean_key, name, unit in ERRORS:
            if self.baseline.frame_records:
                pairs = [
                    (getattr(old, key), getattr(new, key))
                    for frame, record in self._shared_records()
                    for old, new in zip(
                        self.baseline.frame_records[frame].instances, record.instances, strict=True
                    )
                    if self.object in ("", new.object)
                ]
            else:
                before, after = self._figures()
                pairs = [(getattr(before, mean_key), getattr(after, mean_key))]
            if not (pairs := [pair for pair in pairs if None not in pair]):
                continue
            olds, news = np.array(pairs).T
            rises = news - olds
            is_clear = len(rises) > 1 and (
                rises.mean() > HIGHLY_SIGNIFICANT * rises.std(ddof=1) / math.sqrt(len(rises))
            )
            limit = SMALL_CHANGE if is_clear else LARGE_CHANGE
            if failure := _rise(name, olds.mean(), news.mean(), unit, limit):
                yield key, failure

    def _stability(self) -> Iterator[tuple[str, str]]:
        before, after = self._figures()
        for key in ("jumps", "identity_changes", "losses"):
            old, new = getattr(before, key), getattr(after, key)
            if old is not None and new is not None:
                # A lost track only withholds a pose, so its count may vary by chance. Jumps and
                # identity changes mislead the robot, and must not rise at all.
                allowed = SIGNIFICANT * math.sqrt(old + new) if key == "losses" else 0
                if new - old > allowed:
                    yield key, f"{key} rose from {old} to {new}"
        for key in ("first_pose_s", "longest_gap_s", "jitter_mm", "jitter_deg"):
            old, new, unit = getattr(before, key), getattr(after, key), key.rpartition("_")[2]
            if None not in (old, new) and (failure := _rise(key, old, new, unit, LARGE_CHANGE)):
                yield key, failure


def _rise(name: str, old: float, new: float, unit: str, share: float) -> str | None:
    if round(new - old, 6) <= max(share * old, NEGLIGIBLE[unit]):
        return None
    return f"{name} rose from {old:.3g} to {new:.3g} {unit}"
