"""Which of a bag's topics are a camera's."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Self

from afpose_ros.bags.reading import IMAGE_TYPES, INFO_TYPE, Bag
from afpose_ros.encodings import is_compressed
from afpose_ros.messages import frame_name
from afpose_ros.parameters.declaration import Parameters
from afpose_ros.parameters.groups import TOLERANCE_SECONDS, CameraParameters, SourceParameters
from afpose_ros.topics import info_topic_beside

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """Where in a bag things are. What is not named is found by its type, if that is unambiguous.

    Depth is read only with `depth`, or with a `depth_topic`. Each truth is one instance, and
    `complete_truth` says that there are no others.
    """

    image_topic: str | None = None
    camera_info_topic: str | None = None
    camera: CameraParameters = field(default_factory=CameraParameters)
    depth: bool = False
    depth_topic: str | None = None
    truth_topics: Sequence[str] = ()
    truth_frames: Sequence[str] = ()
    complete_truth: bool | None = None
    fixed_frame: str = ""
    estimate_topic: str | None = None
    tolerance: float = TOLERANCE_SECONDS

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> Self:
        given = SourceParameters.shared_with(parameters)
        return cls(
            image_topic=given.image_topic,
            camera_info_topic=given.camera_info_topic,
            camera=CameraParameters.shared_with(given),
            depth=given.depth,
            depth_topic=given.depth_topic,
            truth_topics=given.truth_topic,
            truth_frames=given.truth_frame,
            complete_truth=given.complete_truth,
            fixed_frame=given.fixed_frame,
            estimate_topic=given.estimate_topic,
            tolerance=given.tolerance,
        )


@dataclass(frozen=True)
class CameraTopics:
    image: str
    info: str | None
    depth: str | None
    depth_info: str | None


def find_camera(bag: Bag, sources: Sources) -> CameraTopics:
    image = _image_topic(bag, sources.image_topic)
    depth = sources.depth_topic and bag.named(sources.depth_topic, *IMAGE_TYPES)
    if sources.depth and not depth and (depth := _depth_topic(bag, image)):
        logger.info("Taking depth for %s from %s", image, depth)
    infos = bag.topics(INFO_TYPE)
    beside, depth_info = (
        found if topic and (found := info_topic_beside(topic)) in infos else None
        for topic in (image, depth)
    )
    info = None
    if sources.camera_info_topic and not sources.camera.calibration:
        info = bag.named(sources.camera_info_topic, INFO_TYPE)
    elif not sources.camera.calibration:
        of_depth = {info_topic_beside(topic) for topic in bag.depth_topics()}
        candidates = [beside] if beside else [topic for topic in infos if topic not in of_depth]
        info = bag.only(candidates, "CameraInfo", "--camera-info-topic or --camera")
    # Depth that lies beside the colour images shares their CameraInfo, whatever its size.
    return CameraTopics(image, info, depth or None, None if depth_info == beside else depth_info)


def _image_topic(bag: Bag, named: str | None) -> str:
    videos = bag.video_topics()
    # A bag that was recorded beside the pose node holds that node's pictures too.
    topics = [
        t for t in bag.picture_topics() if not t.endswith("/overlay") and "/saliency/" not in t
    ]
    refused = [t for t in videos if t.strip("/") == named.strip("/")] if named else videos
    if refused and (named or not topics):
        raise bag.error(
            f"has video, such as H.264, on {', '.join(refused)}, which afpose cannot decode: "
            "republish it as raw or JPEG images"
        )
    return (
        bag.named(named, *IMAGE_TYPES)
        if named
        else bag.only(topics, "camera images", "--image-topic")
    )


def _depth_topic(bag: Bag, image: str) -> str | None:
    """Prefer depth that is registered to the images, and then the topic nearest to theirs."""
    frame = _frame(bag.first(image))

    def merit(topic: str) -> tuple[bool, int, bool]:
        shared = PurePosixPath(os.path.commonpath([f"/{image}", f"/{topic}"])).parts
        first = bag.first(topic)
        return _frame(first) == frame, len(shared), not is_compressed(first)

    return max(bag.depth_topics(), key=merit, default=None)


def _frame(message: Any) -> str:
    return frame_name(message.header.frame_id) if message else ""
