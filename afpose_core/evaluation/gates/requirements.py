"""Deciding whether an evaluation is good enough: against limits, and against an earlier one."""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from afpose_core.errors import SettingsError
from afpose_core.evaluation.gates.baselines import Baseline

COMPARISONS = {
    ">=": operator.ge, "<=": operator.le, "==": operator.eq, "!=": operator.ne,
    ">": operator.gt, "<": operator.lt,
}  # fmt: skip
MIN_JUDGED_SHARE, MIN_FOUND_SHARE = 0.75, 0.25
# The figures that a missed instance makes worse.
RECALL_FIGURES = frozenset({
    "add", "add_s", "missed", "published", "share_with_pose", "projection_5px", "within_5cm_5deg",
    "mssd_recall", "mspd_recall", "vsd_recall", "average_recall",
})  # fmt: skip
# The figures that only a run with true poses has.
ACCURACY_FIGURES = RECALL_FIGURES - {"share_with_pose"} | {
    "instances", "wrong", "false_positives", "unjudged", "mte_mm", "mre_deg", "inside_95_ellipsoid",
}  # fmt: skip


@dataclass(frozen=True)
class Requirement:
    """A limit on a figure of the summary. A dot leads into a part, as in `objects.cat.add`."""

    key: str
    sign: str
    limit: float

    @classmethod
    def from_text(cls, text: str) -> Requirement:
        found = re.fullmatch(
            rf"\s*(.+?)\s*({'|'.join(COMPARISONS)})\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*",
            text,
        )
        if not found:
            raise SettingsError(
                f"--require takes a comparison in quotes, such as 'add>=0.9', not {text!r}"
            )
        return cls(found[1], found[2], float(found[3]))

    def failure(self, summary: Mapping[str, Any], *, lenient: bool = False) -> str | None:
        """A figure that the summary lacks raises an error. If `lenient`, it only fails."""
        figures = dict(_figures(summary))
        if self.key not in figures and not lenient:
            keys = ", ".join(key for key in figures if "." not in key)
            raise SettingsError(
                f"--require names {self.key!r}, which is no figure here. These are: {keys}"
            )
        value = figures.get(self.key)
        if value is not None and COMPARISONS[self.sign](value, self.limit):
            return None
        shown = "not known" if value is None else f"{value:.4g}"
        return f"{self.key} is {shown}, and must be {self.sign} {self.limit:g}"


def judge(
    summary: Mapping[str, Any], requirements: Sequence[Requirement], baseline: Baseline | None
) -> dict[str, Any]:
    """Return the `gate` of a summary. A bag that could not be scored fails any gate."""
    failures = [
        f"{name} could not be scored: {why}" for name, why in summary.get("failed_bags", {}).items()
    ]
    named = {requirement.key.rpartition(".")[2] for requirement in requirements}
    shortfalls = [*_too_few_frames(summary, named)] if requirements or baseline else []
    if requirements and not baseline:
        shortfalls += _too_few_poses(summary, named)
    failures += [f"too little to judge: {shortfall}" for shortfall in shortfalls]
    regressions, worse = baseline.compare(summary) if baseline else ([], [])
    failures += regressions
    # A figure may be absent because its bag failed, which is no mistake in the command.
    lenient = bool(failures)
    failures += filter(None, (one.failure(summary, lenient=lenient) for one in requirements))
    return {"passed": not failures, "failures": failures, "worse_frames": worse}


def _too_few_frames(summary: Mapping[str, Any], named: Collection[str]) -> Iterator[str]:
    if "add" not in summary and (needy := sorted(ACCURACY_FIGURES.intersection(named))):
        yield f"there are no true poses to measure {', '.join(needy)} with"
    for name, bag in (summary.get("bags") or {"the bag": summary}).items():
        if "add" in summary and "add" not in bag:
            yield f"{name} has no true poses, and the other bags have"
        elif bag.get("judged_share", 1) < MIN_JUDGED_SHARE and "judged_share" not in named:
            yield (
                f"only {bag['frames_judged']} of {bag['frames_recorded']} frames of {name} could "
                "be read and had every true pose and transform. To accept that, --require a "
                f"judged_share below {MIN_JUDGED_SHARE}"
            )


def _too_few_poses(summary: Mapping[str, Any], named: Collection[str]) -> Iterator[str]:
    """A model that publishes next to nothing has no wrong poses, no errors and no jumps."""
    if not RECALL_FIGURES.isdisjoint(named):
        return
    for name, bag in (summary.get("bags") or {"the run": summary}).items():
        share = bag.get("share_with_pose", 1) if "add" not in bag else 1
        if bag.get("instances"):
            share = 1 - bag["missed"] / bag["instances"]
        if share < MIN_FOUND_SHARE:
            yield (
                f"{name} has a pose for only {share:.0%} of what there is to find. To accept that, "
                "--require a limit on add or share_with_pose too"
            )


def _figures(part: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    for key, value in part.items():
        if key in ("frame_records", "missed_by_reason"):
            continue
        if isinstance(value, Mapping):
            yield from _figures(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, int | float):
            yield f"{prefix}{key}", value
