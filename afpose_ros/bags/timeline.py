"""One time line for a bag whose stamps may repeat, start again or be zero."""

from collections.abc import Sequence

import numpy as np

# A message is compared with this many runs on either side of when it was recorded.
NEARBY_RUNS = 3


class BagTimeline:
    """Built from one topic's stamps, and the times at which they were recorded, all in ns.

    While those stamps increase, a stamp is its own time. Otherwise each increasing run is moved to
    when it was recorded. A stamp that is zero, or the same in neighbouring frames, says nothing,
    and the time of recording stands in for it.
    """

    def __init__(self, stamps: Sequence[int], recorded: Sequence[int]) -> None:
        ours, times = np.array(stamps, np.int64), np.array(recorded, np.int64)
        self._repeated = set(ours[1:][np.diff(ours) == 0].tolist())
        self._is_monotonic = len(set(stamps)) == len(stamps) and (
            (np.maximum.accumulate(ours) - ours <= 3 * _period(times)).all()
        )
        useful = ~np.isin(ours, [0, *self._repeated])
        ours, times = ours[useful], times[useful]
        runs = np.split(np.arange(len(ours)), np.flatnonzero(np.diff(ours) <= 0) + 1)
        self._runs = [
            (
                int(ours[run[0]]),
                int(ours[run[-1]]),
                int(np.sort((times - ours)[run])[len(run) // 2]),
            )
            for run in runs
            if len(run)
        ]
        self._starts = np.array([times[run[0]] for run in runs if len(run)], np.int64)
        self._lag = self._runs[0][2] if self._runs and self._is_monotonic else 0
        self._starts_at_zero = self._is_monotonic and 0 in stamps

    def time(self, stamp: int, recorded: int) -> int:
        if self._is_monotonic:
            return stamp if stamp or self._starts_at_zero else recorded - self._lag
        if not stamp or stamp in self._repeated or not self._runs:
            return recorded
        index = int(np.searchsorted(self._starts, recorded))

        def mismatch(run: tuple[int, int, int]) -> int:
            first, last, lag = run
            return abs(recorded - stamp - lag) + 2 * max(first - stamp, stamp - last, 0)

        nearby = self._runs[max(0, index - NEARBY_RUNS) : index + NEARBY_RUNS]
        return stamp + min(nearby, key=mismatch)[2]


def _period(times: np.typing.NDArray[np.int64]) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else 0.0
