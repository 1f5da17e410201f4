"""One time for all cameras, although their stamps may be offset or stand still."""

from dataclasses import dataclass, field

import numpy as np

# When stamps stand still, each frame counts as this long.
FRAME_SECONDS = 1 / 30
# A camera's last frame stays fresh for this many of its periods, clamped to these seconds.
FRESH_PERIODS, MIN_FRESH_SECONDS, MAX_FRESH_SECONDS = 3, 0.1, 0.5


@dataclass
class _CameraTime:
    stamp: float
    offset: float = 0.0
    period: float = np.inf
    heard_at: float = -np.inf
    next_stamps: dict[str, float] = field(default_factory=dict)
    """The stamp that each other camera was to send next, when this one was last heard."""


class Clock:
    """`now` is in seconds, and never runs backwards."""

    def __init__(self) -> None:
        self.now = -np.inf
        self._cameras: dict[str, _CameraTime] = {}

    def since_last_frame(self, source: str, stamp: float) -> float:
        return stamp - self._cameras[source].stamp if source in self._cameras else np.inf

    def advance(self, source: str, stamp: float) -> None:
        period = self.since_last_frame(source, stamp)
        camera = self._cameras.setdefault(source, _CameraTime(stamp))
        camera.stamp, camera.period = stamp, period or FRAME_SECONDS
        camera.offset += FRAME_SECONDS * (period == 0)
        if stamp + camera.offset < self.now - MAX_FRESH_SECONDS:
            camera.offset = self.now - stamp
        camera.heard_at = self.now = max(self.now, stamp + camera.offset)
        camera.next_stamps = {name: one.stamp + one.period for name, one in self._cameras.items()}

    def is_fresh(self, source: str, for_source: str) -> bool:
        """Tell whether one camera's last frame shows the same moment as another's newest."""
        camera, own = self._cameras[source], self._cameras[for_source]
        limit = min(max(FRESH_PERIODS * camera.period, MIN_FRESH_SECONDS), MAX_FRESH_SECONDS)
        # A camera whose clock is ahead holds `now` still, so the other's own clock counts too.
        silence = own.stamp - camera.next_stamps.get(for_source, np.inf)
        return max(self.now - camera.heard_at, abs(own.stamp - camera.stamp), silence) <= limit

    def offsets(self, source: str) -> dict[str, float]:
        """Return how far ahead each running camera's stamps are, if too far to combine them."""
        own = self._cameras[source]
        return {
            name: camera.stamp - own.stamp
            for name, camera in self._cameras.items()
            if camera.stamp - own.stamp > MAX_FRESH_SECONDS
            and self.now - camera.heard_at < MAX_FRESH_SECONDS
        }
