"""What the pipeline made of one frame."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from afpose_core.inference.detection import Detection
from afpose_core.inference.diagnosis.candidates import rejection
from afpose_core.inference.diagnosis.causes import Diagnosis
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.diagnosis.verdict import set_up_fault, without_trials
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection
from afpose_core.inference.visibility import visible_share
from afpose_core.observation import Observation
from afpose_core.steps import finished

# An instance that is not wanted says more about a frame than a candidate with a lower score does.
UNLIKELY_SCORE = 0.1


@dataclass(frozen=True, eq=False)
class Findings:
    """Each part is worked out when it is first asked for, on the estimator's thread."""

    inquiry: Inquiry

    @property
    def selection(self) -> Selection:
        return self.inquiry.selection

    @property
    def observation(self) -> Observation:
        return self.inquiry.observation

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

        Further poses of an instance that is published are left out, and so are repeats.
        """
        selection, others = self.selection, list[Hypothesis]()
        for one in sorted(selection.rejected, key=lambda one: (-one.score, -len(one.evidence))):
            is_new = one.has_rotation and not any(map(one.is_same, others))
            if is_new and not selection.excludes(one):
                others.append(one)
        explained = [one.rejected(rejection(self.inquiry, one).sentence) for one in others]
        likely = sum(one.score > UNLIKELY_SCORE for one in others)
        explained[likely:likely] = selection.unwanted
        return [one.as_detection() for one in (*selection.withheld, *explained)]

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """Why there is no detection, if there is none. Asking may cost a few more searches."""
        if self.selection.accepted:
            return None
        return finished(set_up_fault(self.inquiry)) or without_trials(self.inquiry)

    @property
    def reason(self) -> str:
        """The `diagnosis` as one sentence, which says what to do."""
        return self.diagnosis.sentence if self.diagnosis else ""
