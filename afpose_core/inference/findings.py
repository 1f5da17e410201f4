"""What the pipeline made of one frame."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from afpose_core.inference.detection import Detection
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection


@dataclass(frozen=True, eq=False)
class Findings:
    selection: Selection

    @cached_property
    def accepted(self) -> list[Hypothesis]:
        return sorted(self.selection.accepted, key=lambda one: -one.score)

    @cached_property
    def detections(self) -> list[Detection]:
        """The poses to publish, best first, and numbered in that order for each object."""
        numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
        return [
            replace(one.as_detection(), instance=next(numbers[one.body.name]))
            for one in self.accepted
        ]

    @cached_property
    def rejected(self) -> list[Detection]:
        """The candidates that were withheld, best first, each with its `reason`.

        Further poses of an instance that is published are left out.
        """
        withheld = [one for one in self.selection.rejected if not self.selection.excludes(one)]
        withheld.sort(key=lambda one: (-one.score, -len(one.evidence)))
        withheld = self.selection.withheld + withheld
        return [one.as_detection() for one in withheld if one.has_rotation]

    @property
    def reason(self) -> str:
        """Why the likeliest candidate was withheld, if there is no detection."""
        if self.detections or not self.rejected:
            return ""
        return f"{self.rejected[0].object} was withheld: {self.rejected[0].reason}"
