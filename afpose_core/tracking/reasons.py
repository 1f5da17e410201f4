"""The reason for a stream's missing poses, without holding the stream up."""

import math

from afpose_core.inference.diagnosis.causes import Diagnosis
from afpose_core.inference.diagnosis.verdict import set_up_fault, without_trials
from afpose_core.inference.findings import Findings
from afpose_core.steps import Steps

# Trials begin this long after the last ones ended. After a pose, which shows that the set-up
# works, they wait for the second time.
REPEAT_SECONDS, TRUST_SECONDS = 5.0, 2.0
# The steps of the trials that one frame may take: for networks, and for a search by mesh, which
# itself takes about as many.
STEPS, SLOW_STEPS = 2, 100


class StreamReasons:
    """Explains one camera's frames. What trials find holds until they end again, or a pose comes.

    Nothing is worked out unless `reason` is read.
    """

    def __init__(self, *, search_is_slow: bool) -> None:
        self._steps = SLOW_STEPS if search_is_slow else STEPS
        self._findings: Findings | None = None
        self._trials: Steps[Diagnosis | None] | None = None
        self._fault: Diagnosis | None = None
        self._now, self._due, self._in_full, self._reason = 0.0, -math.inf, False, ""

    def add(self, findings: Findings | None, now: float, *, in_full: bool = False) -> None:
        """Take the search of a frame with no pose, or `None` for a frame with one.

        A frame that is explained `in_full` waits for trials of its own.
        """
        self._findings, self._now, self._in_full, self._reason = findings, now, in_full, ""
        if findings is None:
            self._trials, self._fault, self._due = None, None, now + TRUST_SECONDS

    @property
    def reason(self) -> str:
        findings, self._findings = self._findings, None
        if findings is not None and self._in_full:
            self._reason = findings.reason
        elif findings is not None:
            self._advance(findings)
            self._reason = (self._fault or without_trials(findings.inquiry)).sentence
        return self._reason

    def _advance(self, findings: Findings) -> None:
        if self._trials is None and self._now >= self._due:
            self._trials = set_up_fault(findings.inquiry)
        if self._trials is None:
            return
        try:
            for _ in range(self._steps):
                next(self._trials)
        except StopIteration as end:
            self._trials, self._fault, self._due = None, end.value, self._now + REPEAT_SECONDS
