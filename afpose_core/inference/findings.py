"""What the pipeline made of one frame."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from afpose_core.inference.detection import Detection
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection
from afpose_core.inference.visibility import visible_share
from afpose_core.observation import Observation

# An instance that is not wanted says more about a frame than a candidate with a lower score does.
UNLIKELY_SCORE = 0.1


@dataclass(frozen=True, eq=False)
class Findings:
    selection: Selection
    observation: Observation

    @cached_property
    def accepted(self) -> list[Hypothesis]:
        return [hypothesis for hypothesis, _ in self._ranked]

    @cached_property
    def detections(self) -> list[Detection]:
        """The poses to publish, in the picking's order, and numbered so for each object."""
        numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
        return [replace(one, instance=next(numbers[one.object])) for _, one in self._ranked]

    @cached_property
    def _ranked(self) -> list[tuple[Hypothesis, Detection]]:
        selection, pairs = self.selection, []
        for one in selection.accepted:
            visible = visible_share(self.observation, one, selection.placed)
            pairs.append((one, replace(one.as_detection(), visible=visible)))
        return sorted(pairs, key=lambda x: selection.picking.rank(x[1], x[0].pose.translation))

    @cached_property
    def rejected(self) -> list[Detection]:
        """The candidates that were withheld, best first, each with its `reason`.

        Further poses of an instance that is published are left out.
        """
        withheld = [one for one in self.selection.rejected if not self.selection.excludes(one)]
        withheld.sort(key=lambda one: (-one.score, -len(one.evidence)))
        likely = sum(one.score > UNLIKELY_SCORE for one in withheld)
        withheld[likely:likely] = self.selection.unwanted
        withheld = self.selection.withheld + withheld
        return [one.as_detection() for one in withheld if one.has_rotation]

    @property
    def reason(self) -> str:
        """Why the likeliest candidate was withheld, if there is no detection."""
        if self.detections:
            return ""
        if not self.rejected:
            return self.selection.picking.why_nothing(self.observation.depth)
        return f"{self.rejected[0].object} was withheld: {self.rejected[0].reason}"
