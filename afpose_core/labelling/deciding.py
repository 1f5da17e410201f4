"""Each frame's labels, or why it is left out. Every label starts from the frame's own pixels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from afpose_core.geometry import Pose
from afpose_core.labelling.absences import Absence
from afpose_core.labelling.search import MeasuredPose, SearchedFrame
from afpose_core.labelling.stationary import StationaryInstances

UNVERIFIED, UNLABELLED, EMPTY = "unverified", "instance_unlabelled", "without_object"
VIEWS_DISAGREE, MARKERS_REMAIN, UNREADABLE = "views_disagree", "markers_remain", "unreadable"
ADVICE = {
    UNVERIFIED: "A label needs depth that fits the object, or a camera that moves around it while "
    "it stands still",
    VIEWS_DISAGREE: "The camera's poses do not fit the images: check TF and the hand-eye "
    "calibration, or the board's sizes, and that nothing moved. Or record with depth",
    UNLABELLED: "The model misses an instance that other frames show: keep each one in clear "
    "view, or record one at a time",
    EMPTY: "The model does not find the object: `afpose predict` on the bag says why",
    MARKERS_REMAIN: "Move the board away from the object, or pass --keep-markers",
    UNREADABLE: "The warnings above name the fault",
}


@dataclass(frozen=True, eq=False)
class FrameLabels:
    """Centred poses in the camera's frame, of which `recovered` needed other frames to be found."""

    poses: list[Pose] = field(default_factory=list)
    recovered: int = 0
    left_out: str = ""


def decide(
    frame: SearchedFrame,
    found_at_first: int,
    absences: Sequence[Absence],
    stationary: StationaryInstances,
) -> FrameLabels:
    """Label a frame only if every instance that may be in view has a verified pose.

    The `absences` were listed when only `found_at_first` of the frame's instances were known.
    """
    verified = {one: _verified_pose(one, stationary) for one in frame.measured}
    poses = [pose for pose in verified.values() if pose]
    failed = [one for one, pose in verified.items() if not pose]
    if stationary.camera_moved and frame.fixed_from_camera and any(x.confident for x in failed):
        return FrameLabels(left_out=VIEWS_DISAGREE)
    if failed:
        only_weak_ones_failed = poses and not any(one.confident for one in failed)
        return FrameLabels(left_out=UNLABELLED if only_weak_ones_failed else UNVERIFIED)
    if not poses:
        return FrameLabels(left_out=EMPTY)
    recovered = len(poses) - found_at_first
    # The frames before and the frames after may each report the same missing instance.
    missing = Counter(one.dropout.backwards for one in absences if not one.was_removed)
    if recovered < max(missing.values(), default=0):
        return FrameLabels(left_out=UNLABELLED)
    return FrameLabels(poses, recovered)


def explanation(reasons: Counter[str]) -> str:
    """Count the frames that are left out for each reason, and advise on the most common."""
    ranked = reasons.most_common()
    counts = ", ".join(f"{count} {reason.replace('_', ' ')}" for reason, count in ranked)
    return f"{counts}. {ADVICE[ranked[0][0]]}" if ranked else "the recording has no frames"


def _verified_pose(measured: MeasuredPose, stationary: StationaryInstances) -> Pose | None:
    if measured.confident and measured.has_depth:
        return measured.pose
    return stationary.poses.get(measured)
