"""Running a bag through the pose node's own path, with no frame dropped."""

from collections.abc import Iterator, Sequence

from afpose_core.errors import (
    AfposeError,
    BagError,
    CameraError,
    ImageError,
    SettingsError,
    TransformError,
)
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.picking import EVERYTHING, Picking
from afpose_core.tracking.tracker import Tracker
from afpose_ros.bags.playback import Playback, PlayedFrame
from afpose_ros.bags.reading import Bag
from afpose_ros.bags.topics import Sources
from afpose_ros.messages import frame_name
from afpose_ros.streaming import OutputFrame, Result, process_frame


def replay(
    bag: Bag,
    cameras: Sequence[Sources],
    estimator: PoseEstimator,
    output: OutputFrame,
    picking: Picking = EVERYTHING,
) -> Iterator[tuple[PlayedFrame, Result | AfposeError]]:
    """Yield each frame's result, or its fault. A bag in which no frame works is an error."""
    first, fixed_frame = cameras[0], output.tf_frame
    named = first.camera_info_topic, first.depth_topic, first.camera.calibration
    if len(cameras) > 1 and (any(named) or first.camera.optical_frame or not fixed_frame):
        raise SettingsError(
            "several cameras need --fixed-frame, and find their own CameraInfo, depth and pose"
        )
    playback = Playback(bag, cameras, frames=[frame_name(fixed_frame)])
    playback.require_placed(frame_name(fixed_frame))
    tracker, works = Tracker(estimator), False
    faults: list[tuple[PlayedFrame, AfposeError]] = []
    for played in playback.frames():
        try:
            result = process_frame(tracker, played.require(), playback.transforms, output, picking)
        except (ImageError, CameraError, TransformError) as error:
            # Neither the pixels nor the traceback that leads to them need be kept.
            faults.append((played.without_pixels(), type(error)(str(error))))
            if works:
                yield faults.pop()
            continue
        yield from faults
        faults, works = [], True
        yield played, result
    if not works:
        why = f": {faults[0][1]}" if faults else ""
        raise BagError(f"{bag.path} has no usable frame on {', '.join(playback.cameras)}{why}")
