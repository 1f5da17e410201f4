"""Scoring the poses that another estimator published, in a bag or on a live topic."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from afpose_core.datasets import KnownObject
from afpose_core.errors import (
    BagError,
)
from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.scoring.matching import match
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_ros.messages import frame_name, pose_from_parts
from afpose_ros.transforms import Transforms


def score_recorded(
    frames: Iterable[tuple[Sample, str, Pose]],
    times: Sequence[int],
    estimates: Iterable[tuple[int, Any]],
    transforms: Transforms,
    known: KnownObject,
    tolerance: int,
) -> Evaluation:
    """Score `PoseStamped` messages. Each belongs to the nearest of all frames' sorted `times`.

    A frame comes with the name of a TF frame, and the camera's pose in that. It takes the messages
    whose stamp is nearest to its own. Several under one stamp are several instances, but a later
    pose of the same instance replaces an earlier one.
    """
    by_frame: dict[int, list[tuple[int, Any]]] = defaultdict(list)
    for time, estimate in estimates if times else ():
        index = bisect_left(times, time)
        offset, nearest = min(
            (abs(one - time), one) for one in times[max(index - 1, 0) : index + 1]
        )
        if offset <= tolerance:
            by_frame[nearest].append((time, estimate))
    evaluation = Evaluation({known.name: known})
    for sample, frame, frame_from_camera in frames:
        latest_first, poses = by_frame[sample.stamp][::-1], list[Pose]()
        nearest, _ = min(latest_first, key=lambda x: abs(x[0] - sample.stamp), default=(0, None))
        for estimate in (message for time, message in latest_first if time == nearest):
            parent = frame_name(estimate.header.frame_id) or frame
            if (link := transforms.lookup(frame, parent, sample.stamp, tolerance)) is None:
                transforms.require_link(frame, parent)
            else:
                # An estimate that is no pose at all is a miss.
                with suppress(BagError):
                    pose = pose_from_parts(estimate.pose.position, estimate.pose.orientation)
                    pose = frame_from_camera.inverse() @ link @ pose
                    if not match([pose], poses, known):
                        poses.append(pose)
        evaluation.add(sample, [Detection(known.name, 1.0, pose) for pose in poses])
    return evaluation
