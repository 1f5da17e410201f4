"""From frames to poses in the frame that they are given in.

The pose node and `afpose predict` both go through this.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from afpose_core.arrays import Image
from afpose_core.drawing.overlay import (
    backdrop,
    draw_detections,
    draw_message,
    draw_region,
    draw_rejected,
)
from afpose_core.errors import NoDepthError
from afpose_core.files.images import MAX_PIXELS
from afpose_core.geometry import Pose
from afpose_core.geometry.region import Region
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.picking import EVERYTHING, Picking
from afpose_core.models.manifest import Manifest
from afpose_core.observation import Observation
from afpose_core.tracking.tracker import Tracker
from afpose_ros.frames import FrameMessages, read_frame
from afpose_ros.parameters.groups import OutputFrameParameters
from afpose_ros.transforms import Lookup

MAX_REJECTED = 5


@dataclass(frozen=True)
class OutputFrame:
    """The frame that poses are given in: by default the camera's.

    TF places the camera in a frame that has a `name`, unless `camera_pose` does.
    """

    name: str = ""
    camera_pose: Pose | None = None

    @classmethod
    def from_parameters(cls, parameters: OutputFrameParameters) -> "OutputFrame":
        values = parameters.camera_pose
        pose = Pose.from_quaternion_xyzw(values[3:], values[:3]) if values else None
        return cls(parameters.fixed_frame, pose)

    @property
    def tf_frame(self) -> str:
        """The frame to look the camera up in, if there is one."""
        return "" if self.camera_pose else self.name


@dataclass(frozen=True, eq=False)
class Result:
    """Every instance in order, the best few `rejected` candidates and the `region`, in `frame_id`.

    `targets` has the number of the one that a single pose of each object should be of. `reason`
    says why there is no pose, if there is none, and `warnings` names cameras' faults.
    """

    observation: Observation
    frame_id: str
    frame_from_camera: Pose
    detections: list[Detection]
    rejected: list[Detection]
    reason: str
    targets: dict[str, int] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    region: Region | None = None

    @property
    def in_camera(self) -> list[Detection]:
        return _seen_from(self.frame_from_camera.inverse(), self.detections)

    def as_json(self) -> dict[str, Any]:
        """Return the keys that a line of `predict --json` and the answer of `~/locate` share."""
        document: dict[str, Any] = {"frame_id": self.frame_id} if self.frame_id else {}
        if not self.detections:
            document["reason"] = self.reason
        if self.warnings:
            document["warnings"] = list(self.warnings)
        document["detections"] = [one.as_json() for one in self.detections]
        return document | {"rejected": [one.as_json() for one in self.rejected]}


def fault_as_json(fault: str, output: OutputFrame) -> dict[str, Any]:
    """Return what stands for `Result.as_json` when there is no frame that could be searched."""
    nothing: dict[str, Any] = {"detections": [], "rejected": []}
    return {"frame_id": output.name, "error": fault, "reason": fault} | nothing


def draw_result(result: Result, manifest: Manifest) -> Image:
    """Return the picture of `predict --out` and of `~/overlay`."""
    canvas, camera = backdrop(result.observation), result.observation.camera
    back = result.frame_from_camera.inverse()
    if result.region:
        draw_region(canvas, camera, result.region.seen_from(back))
    draw_rejected(canvas, camera, _seen_from(back, result.rejected), manifest)
    if not result.detections:
        draw_message(canvas, f"No pose: {result.reason}")
    return draw_detections(canvas, camera, result.in_camera, manifest)


def process_image(
    estimator: PoseEstimator,
    observation: Observation,
    output: OutputFrame,
    picking: Picking = EVERYTHING,
) -> Result:
    """Search an image by itself."""
    observation = replace(observation, fixed_from_camera=output.camera_pose)
    findings = estimator.locate(observation, picking=picking)
    place = output.camera_pose or Pose.identity()
    detections = _seen_from(place, findings.detections)
    rejected = _seen_from(place, findings.rejected[:MAX_REJECTED])
    return Result(
        observation,
        output.name,
        place,
        detections,
        rejected,
        findings.reason,
        region=picking.region,
    )


def track_image(
    tracker: Tracker, observation: Observation, output: OutputFrame, picking: Picking = EVERYTHING
) -> Result:
    """Take an image as the next of a stream."""
    observation = replace(observation, fixed_from_camera=output.camera_pose)
    return _tracked(tracker, observation, output.name, Pose.identity(), picking)


def process_frame(
    tracker: Tracker,
    frame: FrameMessages,
    lookup: Lookup,
    output: OutputFrame,
    picking: Picking = EVERYTHING,
    *,
    max_pixels: int = MAX_PIXELS,
    afresh: bool = False,
    is_behind: bool = False,
    missing_depth: str = "",
) -> Result:
    """Take a camera's messages as the next frame of a stream.

    `Tracker.observe` describes `afresh` and `is_behind`. `missing_depth` says why the frame has no
    depth.
    """
    reading = read_frame(frame, lookup, fixed_frame=output.tf_frame, max_pixels=max_pixels)
    observation, optics = reading.observation, reading.optics
    depth_fault = reading.depth_fault or missing_depth
    if depth_fault and tracker.estimator.needs_depth:
        raise NoDepthError(f"this model needs depth, which is of no use: {depth_fault}")
    if output.camera_pose:
        place = output.camera_pose @ optics.frame_from_camera
        observation = replace(observation, fixed_from_camera=place)
    frame_id = output.name if observation.fixed_from_camera else optics.frame_id
    place = optics.frame_from_camera
    result = _tracked(
        tracker, observation, frame_id, place, picking, afresh=afresh, is_behind=is_behind
    )
    if not depth_fault:
        return result
    noted = [replace(one, depth_fault=depth_fault) for one in result.detections]
    return replace(result, detections=noted)


def _tracked(
    tracker: Tracker,
    observation: Observation,
    frame_id: str,
    frame_from_camera: Pose,
    picking: Picking,
    *,
    afresh: bool = False,
    is_behind: bool = False,
) -> Result:
    """`frame_from_camera` counts only for an observation that is in no fixed frame."""
    place = observation.fixed_from_camera or frame_from_camera
    wanted = picking if observation.fixed_from_camera else picking.seen_from(place.inverse())
    detections = tracker.observe(observation, afresh=afresh, picking=wanted, is_behind=is_behind)
    return Result(
        observation,
        frame_id,
        place,
        detections if observation.fixed_from_camera else _seen_from(place, detections),
        _seen_from(place, tracker.rejected[:MAX_REJECTED]),
        tracker.reason,
        dict(tracker.targets),
        tracker.warnings,
        picking.region,
    )


def _seen_from(frame_from_camera: Pose, detections: Sequence[Detection]) -> list[Detection]:
    return [one.seen_from(frame_from_camera) for one in detections]
