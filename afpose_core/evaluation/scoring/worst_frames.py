"""Keeping the worst frames of a run, and drawing them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from afpose_core.arrays import Image

KEPT = 8


@dataclass
class WorstFrames:
    """A frame is drawn only if it is among the worst when they are asked for.

    Misses, which are infinitely bad, crowd out no more than half of the others.
    """

    _entries: list[tuple[float, str, Callable[[], Image] | Image]] = field(default_factory=list)

    def offer(self, badness: float, caption: str, draw: Callable[[], Image] | Image) -> None:
        self._entries.append((badness, caption, draw))
        self._entries.sort(key=lambda entry: -entry[0])
        misses = sum(entry[0] == math.inf for entry in self._entries)
        del self._entries[max(KEPT // 2, KEPT - (len(self._entries) - misses)) : misses]
        del self._entries[KEPT:]

    def merge(self, other: WorstFrames, prefix: str) -> None:
        for badness, caption, draw in other._entries:
            self.offer(badness, f"{prefix}{caption}", draw)

    def pictures(self) -> list[tuple[str, Image]]:
        """Return captioned frames, worst first. After this, nothing here needs the input."""
        drawn = [(b, caption, x() if callable(x) else x) for b, caption, x in self._entries]
        self._entries = list(drawn)
        return [(caption, image) for _, caption, image in drawn]
