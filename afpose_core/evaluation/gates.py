"""Deciding whether an evaluation is good enough: against limits, and against an earlier one."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from afpose_core.errors import SettingsError
from afpose_core.files.documents import read_json, reading

COMPARISONS = {
    ">=": operator.ge, "<=": operator.le, "==": operator.eq, "!=": operator.ne,
    ">": operator.gt, "<": operator.lt,
}  # fmt: skip
# A change is beyond the noise at this many standard deviations: 5%, one-sided.
NOISE = 1.645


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

    def failure(self, summary: Mapping[str, Any]) -> str | None:
        figures = dict(_figures(summary))
        if self.key not in figures:
            keys = ", ".join(key for key in figures if "." not in key)
            raise SettingsError(
                f"--require names {self.key!r}, which is no figure here. These are: {keys}"
            )
        value = figures[self.key]
        if value is not None and COMPARISONS[self.sign](value, self.limit):
            return None
        shown = "not known" if value is None else f"{value:.4g}"
        return f"{self.key} is {shown}, and must be {self.sign} {self.limit:g}"


class Baseline(BaseModel):
    """What is compared of an earlier summary. `by_frame` is each frame's share of good poses."""

    by_frame: dict[str, float]
    wrong: int | None = None

    @classmethod
    def from_file(cls, path: Path) -> Baseline:
        document = read_json(path)
        with reading(path):
            return cls.model_validate(document)

    def compare(self, summary: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """Return the failures, and the frames that got worse. Frames are compared in pairs."""
        now: Mapping[str, float] = summary["by_frame"]
        if not self.by_frame.keys() & now.keys() or (self.wrong is None) != (
            "wrong" not in summary
        ):
            raise SettingsError("the baseline is of other frames, or differs in having a truth")
        # A frame that can no longer be scored has got worse too.
        drops = {name: before - now.get(name, 0) for name, before in self.by_frame.items()}
        worse, failures = [name for name, drop in drops.items() if drop > 0], []
        if sum(drops.values()) > NOISE * math.hypot(*drops.values()):
            better = sum(drop < 0 for drop in drops.values())
            failures.append(
                f"{len(worse)} frames got worse than in the baseline, and {better} better"
            )
        if self.wrong is not None:
            wrong = summary["wrong"]
            if wrong - self.wrong > NOISE * math.sqrt(wrong + self.wrong):
                failures.append(f"wrong poses rose from {self.wrong} to {wrong}")
        return failures, worse


def judge(
    summary: Mapping[str, Any], requirements: Sequence[Requirement], baseline: Baseline | None
) -> dict[str, Any]:
    failures, worse = baseline.compare(summary) if baseline else ([], [])
    failures += filter(None, (requirement.failure(summary) for requirement in requirements))
    return {"passed": not failures, "failures": failures, "worse_frames": worse}


def _figures(part: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    for key, value in part.items():
        if isinstance(value, Mapping):
            yield from _figures(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, int | float):
            yield f"{prefix}{key}", value
