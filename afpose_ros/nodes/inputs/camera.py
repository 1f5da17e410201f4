"""One camera's frames. An image is held until its depth and its TF have come."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

from afpose_core.errors import TransformError
from afpose_ros.cameras import CameraReader
from afpose_ros.frames import FrameMessages
from afpose_ros.messages import frame_name
from afpose_ros.nodes.inputs.depth import DepthInput
from afpose_ros.nodes.inputs.images import ImageInput
from afpose_ros.nodes.inputs.pairing import MAX_WAIT_SECONDS, DepthPairing, Timing, is_stream
from afpose_ros.nodes.inputs.subscriptions import PausableGroup
from afpose_ros.nodes.inputs.tf import TfInput
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.point_clouds import has_colour, is_cloud
from afpose_ros.streaming import OutputFrame

# Once a newer frame has come, a frame waits no longer than this for its TF.
MAX_TF_SECONDS = 0.3
MAX_HELD_FRAMES = 32
QUIET_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class ReceivedFrame:
    """`at` is when the first of its image and its depth arrived, by the steady clock.

    `missing_depth` says why a camera that has depth gave none for this frame.
    """

    messages: FrameMessages
    topic: str
    number: int
    at: float
    missing_depth: str = ""


@dataclass
class Demand:
    """What the node wants of its cameras at present."""

    is_continuous: bool = True
    has_request: bool = False
    model_needs_depth: bool = False

    @property
    def is_idle(self) -> bool:
        return not self.is_continuous and not self.has_request

    @property
    def wants_depth(self) -> bool:
        """Whether a frame's depth matters more than its latency."""
        return self.model_needs_depth or self.has_request or not self.is_continuous


class CameraInput:
    """The camera whose topics start with `prefix`. It calls `changed` when `release` is due."""

    def __init__(
        self,
        node: Any,
        prefix: str,
        parameters: PoseParameters,
        tf: TfInput,
        demand: Demand,
        changed: Callable[[], None],
    ) -> None:
        self._prefix, self._tf, self._demand, self._changed = prefix, tf, demand, changed
        self._tf_frame = OutputFrame.from_parameters(parameters).tf_frame
        self._group, self._pairing, self._numbers = PausableGroup(), DepthPairing(), count()
        self._images = ImageInput(node, prefix, parameters, self._group, self._on_image)
        self._depth = DepthInput(node, prefix, self._group, self._on_depth)
        self._depth_reader = CameraReader(self._depth.topic, parameters)
        self._held: deque[tuple[FrameMessages, Timing]] = deque()
        self._newest_depth: tuple[Any, Timing] | None = None
        self._first_depth_at, self._is_depth_alone = float("inf"), False

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def refresh(self) -> None:
        self._images.refresh()
        self._depth.refresh()
        self.follow_demand()
        self._hold_depth_alone()

    def follow_demand(self) -> None:
        """Leave a fast stream unread while nothing is asked. A triggered camera costs nothing."""
        if not self._demand.is_idle:
            self._group.resume()
        elif is_stream(self._pairing.images) or is_stream(self._pairing.depths):
            self._group.pause()

    def close(self) -> None:
        self._images.close()
        self._depth.close()

    def waiting_for(self, *, frames_are_due: bool) -> str:
        """Say what is missing, if anything. A quiet camera counts only if `frames_are_due`."""
        source, last = self._images.subscription, self._images.last
        what = f"images on {source.topics}"
        if self._is_depth_alone:
            source, last = self._depth.subscription, self._pairing.depths[-1]
            what = f"depth on {source.chosen.topic}"
        is_published = source.is_published() or (
            self._demand.model_needs_depth and self._depth.subscription.is_published()
        )
        if last is None and not is_published:
            return f"a publisher of {what}"
        if last and not self._is_depth_alone and not self._images.is_calibrated:
            return f"CameraInfo on {self._images.info_topic}, or the calibration parameter"
        if self._is_depth_alone and self._newest_depth:
            return f"CameraInfo on {self._depth.infos.topic}, or the calibration parameter"
        if last is None:
            return what if frames_are_due else ""
        if time.monotonic() - last.at > QUIET_SECONDS and (frames_are_due or not is_published):
            return f"{what}: the camera has gone quiet"
        return ""

    def release(self) -> list[ReceivedFrame]:
        """Return the frames that are whole, or that have waited long enough."""
        frames = []
        while self._held:
            messages, timing = self._held[0]
            if self._is_overtaken(messages, timing):
                self._held.popleft()
            elif len(self._held) >= MAX_HELD_FRAMES or self._is_ready(messages, timing):
                frames.append(self._completed(*self._held.popleft()))
            else:
                break
        return frames

    def _on_image(self, messages: FrameMessages, timing: Timing) -> None:
        self._is_depth_alone = False
        self._pairing.add_image(timing)
        self._held.append((messages, timing))
        self._changed()

    def _on_depth(self, message: Any, timing: Timing) -> None:
        self._first_depth_at = min(self._first_depth_at, timing.at)
        self._pairing.add_depth(message, timing)
        self._newest_depth = message, timing
        self._hold_depth_alone()
        self._changed()

    def _hold_depth_alone(self) -> None:
        """Make a frame of the newest depth, if no images are to be expected and it is enough."""
        if self._newest_depth is None:
            return
        message, timing = self._newest_depth
        is_enough = self._demand.model_needs_depth or (is_cloud(message) and has_colour(message))
        self._is_depth_alone = is_enough and self._has_no_images(timing)
        if not self._is_depth_alone:
            return
        self._pairing.discard_depths()
        depth = self._depth.described(message)
        depth = replace(depth, info=depth.info or self._images.info)
        if is_cloud(message) or depth.info or self._depth_reader.fixed:
            self._newest_depth = None
            self._held.append(
                (FrameMessages.from_depth(self._prefix, self._depth_reader, depth), timing)
            )
            self._changed()

    def _has_no_images(self, depth: Timing) -> bool:
        if (last := self._images.last) is not None:
            has_stopped = depth.at - last.at > MAX_WAIT_SECONDS
            return has_stopped and not self._images.subscription.is_published()
        # Some drivers offer their image topic even while its sensor is switched off.
        has_waited = time.monotonic() - self._first_depth_at > MAX_WAIT_SECONDS
        return has_waited or not self._images.subscription.is_published()

    def _is_overtaken(self, messages: FrameMessages, timing: Timing) -> bool:
        """Tell whether an image lacks the depth that is wanted, while a newer one has it."""
        if messages.depth or not self._demand.wants_depth or self._pairing.match(timing):
            return False
        return any(self._pairing.match(newer) for _, newer in islice(self._held, 1, None))

    def _is_ready(self, messages: FrameMessages, timing: Timing) -> bool:
        now, pairing, wanted = time.monotonic(), self._pairing, self._demand.wants_depth
        if messages.depth is None and self._has_depth(timing):
            if pairing.is_worth_waiting(timing, now, needs_depth=wanted):
                return False
            # The first depth may overtake its CameraInfo and its static transform.
            is_first = now - self._first_depth_at < MAX_WAIT_SECONDS
            can_wait = is_first and (wanted or pairing.is_one_to_one(timing))
            if can_wait and not self._is_depth_described(messages, timing):
                return False
        patience = MAX_TF_SECONDS if len(self._held) > 1 else MAX_WAIT_SECONDS
        if not self._tf_frame or now - timing.at > patience:
            return True
        return self._is_linked(self._tf_frame, messages.reader.frame_id(messages.image), timing)

    def _has_depth(self, image: Timing) -> bool:
        depths = self._pairing.depths
        is_recent = depths and abs(image.at - depths[-1].at) < MAX_TF_SECONDS
        return bool(is_recent or self._depth.subscription.is_published())

    def _is_depth_described(self, messages: FrameMessages, timing: Timing) -> bool:
        if (found := self._pairing.match(timing)) is None or messages.reader.depth_camera:
            return True
        depth, own = self._depth.described(found.message), found.message.header.frame_id
        if not is_cloud(depth.image) and depth.info is None and self._depth.infos.publishers():
            return False
        is_registered = own in ("", messages.image.header.frame_id)
        return is_registered or self._is_linked(
            messages.reader.frame_id(messages.image), own, timing
        )

    def _is_linked(self, target: str, source: str, timing: Timing) -> bool:
        """Tell whether TF links two frames. If it never can, there is nothing to wait for."""
        try:
            frames = frame_name(target), frame_name(source)
            return not all(frames) or self._tf.lookup(*frames, timing.stamp) is not None
        except TransformError:
            return True

    def _completed(self, messages: FrameMessages, timing: Timing) -> ReceivedFrame:
        source = self._depth if messages.depth else self._images
        frame = ReceivedFrame(
            messages, source.subscription.chosen.topic, next(self._numbers), timing.at
        )
        if messages.depth:
            return frame
        if (found := self._pairing.take(timing)) is None:
            fault = self._pairing.why_unpaired(timing) if self._has_depth(timing) else ""
            return replace(frame, missing_depth=fault)
        depth = self._depth.described(found.message)
        # Depth that lies beside the colour images shares their CameraInfo.
        if self._depth.infos.topic == self._images.info_topic:
            depth = replace(depth, info=None)
        at = min(timing.at, found.timing.at)
        return replace(frame, messages=replace(messages, depth=depth), at=at)
