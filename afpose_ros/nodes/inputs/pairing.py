"""Which depth belongs to an image, and how long the image should wait for it.

A camera that is triggered, or slow, sends one depth for each image, before or after it. Each image
then waits for its own. In a fast stream, or where depth is slower than colour, waiting would cost
latency: an image takes the nearest depth, and waits only for a nearer one that is about to come.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from afpose_ros.frames import MAX_DEPTH_AGE

# The longest that one message of a frame may come after another.
MAX_WAIT_SECONDS = 2.0
# A camera is a fast stream if it sends this many messages within a second.
STREAM_RATE = 8
# An image of a stream waits for as long as depth has lately lagged behind, plus the margin. If that
# lag exceeds the limit, it goes without.
MAX_LAG_SECONDS, LAG_MARGIN_SECONDS = 0.15, 0.02
# If a stream repeats one stamp, its depth must arrive within this time of the image.
FRESH_SECONDS = 0.4
# Depth is slower than colour, or has stopped, if this many of the last few images had none.
MAX_UNPAIRED, RECENT_IMAGES = 2, 4
HISTORY = 64


class Timing(NamedTuple):
    """A message's stamp in ns, and when it arrived, in seconds of the steady clock."""

    stamp: int
    at: float


@dataclass(eq=False)
class QueuedDepth:
    message: Any
    timing: Timing
    is_taken: bool = False


def is_stream(timings: Sequence[Timing]) -> bool:
    return len(timings) >= STREAM_RATE and timings[-1].at - timings[-STREAM_RATE].at < 1


class DepthPairing:
    """Serves one camera. Images are paired in the order of their arrival."""

    def __init__(self) -> None:
        self.images: deque[Timing] = deque(maxlen=HISTORY)
        self.depths: deque[Timing] = deque(maxlen=HISTORY)
        self._queue: deque[QueuedDepth] = deque(maxlen=HISTORY)
        self._lag, self._paired_at = 0.0, -float("inf")

    def add_image(self, image: Timing) -> None:
        self.images.append(image)

    def add_depth(self, message: Any, depth: Timing) -> None:
        # An image that waited for its CameraInfo finds its depth still here, if no newer has come.
        while self._queue and depth.at - self._queue[0].timing.at > 2 * MAX_WAIT_SECONDS:
            self._queue.popleft()
        self._queue.append(QueuedDepth(message, depth))
        self.depths.append(depth)
        if self.images and depth.stamp <= self.images[-1].stamp:
            image = min(reversed(self.images), key=lambda one: abs(one.stamp - depth.stamp))
            # Follow a growing lag at once, and a shrinking one slowly.
            self._lag = max(depth.at - image.at, 0.8 * min(self._lag, 2 * MAX_LAG_SECONDS))
        else:
            self._lag *= 0.8

    def discard_depths(self) -> None:
        self._queue.clear()

    def is_one_to_one(self, image: Timing) -> bool:
        """Tell whether an image can be expected to get a depth of its own, in good time."""
        if is_stream(self.images):
            return False
        earlier = [one for one in self.images if one.at < image.at][-RECENT_IMAGES:]
        unpaired = [one for one in earlier if not any(_suits(x, one) for x in self.depths)]
        return len(unpaired) < MAX_UNPAIRED

    def match(self, image: Timing) -> QueuedDepth | None:
        """Return the best depth for an image among those that have come."""
        candidates = [one for one in self._queue if _suits(one.timing, image)]
        stamps = [one.stamp for one in self.images]
        if self.is_one_to_one(image):
            others = set(stamps) - {image.stamp}
            candidates = [x for x in candidates if not x.is_taken and x.timing.stamp not in others]
        elif stamps.count(image.stamp) > 1:
            candidates = [x for x in candidates if abs(x.timing.at - image.at) < FRESH_SECONDS]
        return min(
            candidates,
            key=lambda x: (abs(x.timing.stamp - image.stamp), abs(x.timing.at - image.at)),
            default=None,
        )

    def take(self, image: Timing) -> QueuedDepth | None:
        if found := self.match(image):
            found.is_taken, self._paired_at = True, image.at
            while self._queue[0] is not found:
                self._queue.popleft()
        return found

    def is_worth_waiting(self, image: Timing, now: float, *, needs_depth: bool) -> bool:
        """With `needs_depth`, depth matters more than latency, in a stream too."""
        if now - image.at > MAX_WAIT_SECONDS:
            return False
        if self.match(image) is None:
            is_passed = any(x.stamp > image.stamp and x.at > image.at for x in self.depths)
            if needs_depth or (self.is_one_to_one(image) and not is_passed):
                return True
        return (needs_depth or self._lag <= MAX_LAG_SECONDS) and self._is_nearer_due(image, now)

    def why_unpaired(self, image: Timing) -> str:
        """Explain an image with no depth, unless it only fell between those of a slower stream."""
        if self.is_one_to_one(image) or image.at - self._paired_at > MAX_WAIT_SECONDS:
            if self._lag > MAX_LAG_SECONDS and image.at - self.depths[-1].at < FRESH_SECONDS:
                return f"it comes over {MAX_LAG_SECONDS} s after its image, too late for a stream"
            return f"none came with a stamp within {MAX_DEPTH_AGE // 10**6} ms of the image's"
        return ""

    def _is_nearer_due(self, image: Timing, now: float) -> bool:
        """Tell whether the next depth, if it keeps its rate, is nearer than the last, and due."""
        if len(self.depths) < 2 or now > image.at + self._lag + LAG_MARGIN_SECONDS:
            return False
        before, last = self.depths[-2], self.depths[-1]
        if image.at - last.at > max(2.5 * (last.at - before.at), FRESH_SECONDS):
            return False
        age, next_age = image.stamp - last.stamp, 2 * last.stamp - before.stamp - image.stamp
        return age > 0 and next_age < min(age, MAX_DEPTH_AGE)


def _suits(depth: Timing, image: Timing) -> bool:
    is_near = abs(depth.stamp - image.stamp) <= MAX_DEPTH_AGE
    return is_near and abs(depth.at - image.at) <= MAX_WAIT_SECONDS
