"""From a stream of frames to poses in the frame that they are given in.

The pose node and `afpose predict` on a bag both go through this.
"""

from dataclasses import dataclass, replace

from afpose_core.errors import NoDepthError
from afpose_core.files.images import MAX_PIXELS
from afpose_core.inference.detection import Detection
from afpose_core.observation import Observation
from afpose_core.tracking.tracker import Tracker
from afpose_ros.frames import FrameMessages, read_frame
from afpose_ros.transforms import Lookup


@dataclass(frozen=True, eq=False)
class Result:
    """Every instance, best first, in `frame_id` and in the camera's frame.

    `targets` has the number of the one that a single pose of each object should be of. `reason`
    says why a candidate was withheld, if there is no pose, and `warnings` names cameras' faults.
    """

    frame_id: str
    detections: list[Detection]
    observation: Observation
    in_camera: list[Detection]
    targets: dict[str, int]
    reason: str
    warnings: list[str]


def process_frame(
    tracker: Tracker,
    frame: FrameMessages,
    lookup: Lookup,
    *,
    fixed_frame: str = "",
    max_pixels: int = MAX_PIXELS,
) -> Result:
    reading = read_frame(frame, lookup, fixed_frame=fixed_frame, max_pixels=max_pixels)
    observation, optics = reading.observation, reading.optics
    if reading.depth_fault and tracker.estimator.needs_depth:
        raise NoDepthError(f"this model needs depth, which is of no use: {reading.depth_fault}")
    detections = tracker.observe(observation)
    if reading.depth_fault:
        detections = [replace(one, depth_fault=reading.depth_fault) for one in detections]
    state = dict(tracker.targets), tracker.reason, tracker.warnings
    if observation.fixed_from_camera is None:
        in_frame = [one.seen_from(optics.frame_from_camera) for one in detections]
        return Result(optics.frame_id, in_frame, observation, detections, *state)
    back = observation.fixed_from_camera.inverse()
    in_camera = [one.seen_from(back) for one in detections]
    return Result(fixed_frame, detections, observation, in_camera, *state)
