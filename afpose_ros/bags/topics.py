"""Which of a bag's topics are a camera's."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Self

from afpose_ros.bags import realsense
from afpose_ros.bags.reading import CLOUD_TYPE, IMAGE_TYPES, INFO_TYPE, Bag
from afpose_ros.encodings import is_compressed, is_depth
from afpose_ros.messages import frame_name
from afpose_ros.parameters.declaration import Parameters
from afpose_ros.parameters.groups import TOLERANCE_SECONDS, CameraParameters, SourceParameters
from afpose_ros.point_clouds import has_colour
from afpose_ros.topics import info_topic_beside

logger = logging.getLogger(__name__)

# Clouds that are not a depth camera's are used only if they are named.
NOT_A_CAMERA = re.compile(
    r"lidar|laser|velodyne|ouster|livox|(^|[/_])(scan|map|obstacles?)($|[/_])"
)
LIDAR_FIELDS = {"ring", "line"}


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
    """For a camera with no pictures, `image` and `depth` are one topic, of depth or of clouds."""

    image: str
    info: str | None
    depth: str | None
    depth_info: str | None


def find_camera(bag: Bag, sources: Sources) -> CameraTopics:
    depth = sources.depth_topic and bag.named(sources.depth_topic, *IMAGE_TYPES, CLOUD_TYPE)
    image = _image_topic(bag, sources, depth)
    is_cloud = bag.types[image] == CLOUD_TYPE
    if is_cloud or (sources.depth and not depth and image in bag.depth_topics()):
        depth = image
    elif sources.depth and not depth and (depth := _depth_topic(bag, image)):
        logger.info("Taking depth for %s from %s", image, depth)
    infos = bag.topics(INFO_TYPE)
    beside, depth_info = (
        found if topic and (found := _info_beside(topic)) in infos else None
        for topic in (image, depth)
    )
    info = None
    if not (sources.camera.calibration or is_cloud):
        if sources.camera_info_topic:
            info = bag.named(sources.camera_info_topic, INFO_TYPE)
        else:
            candidates = [beside] if beside else _possible_infos(bag, image)
            info = bag.only(candidates, "CameraInfo", "--camera-info-topic or --camera")
    # Depth that lies beside the colour images shares their CameraInfo, whatever its size.
    if depth_info == beside or (depth and bag.types[depth] == CLOUD_TYPE):
        depth_info = None
    return CameraTopics(image, info, depth or None, info if depth == image else depth_info)


def _info_beside(topic: str) -> str:
    return realsense.info_topic(topic) or info_topic_beside(topic)


def _possible_infos(bag: Bag, image: str) -> list[str]:
    """Return the CameraInfo topics that are not a depth image's, narrowed to those that fit."""
    of_depth = {_info_beside(topic) for topic in bag.depth_topics()}
    infos, first = [t for t in bag.topics(INFO_TYPE) if t not in of_depth], bag.first(image)

    def fits(info: Any) -> bool:
        return bool(info) and (_frame(info), _size(info)) == (_frame(first), _size(first))

    return [topic for topic in infos if first and fits(bag.first(topic))] or infos


def _image_topic(bag: Bag, sources: Sources, depth: str | None) -> str:
    named, videos = sources.image_topic, bag.video_topics()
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
    if named:
        return bag.named(named, *IMAGE_TYPES, CLOUD_TYPE)
    if not topics and depth:
        return depth
    if not topics and (without_pictures := _without_pictures(bag, depth=sources.depth)):
        return bag.only(without_pictures, "depth", "--depth-topic")
    colour = [t for t in topics if realsense.stream_frame(t) and "/Color_" in t]
    ordinary = [topic for topic in topics if not is_depth(bag.first(topic))]
    return bag.only(_one_transport(colour or ordinary or topics), "camera images", "--image-topic")


def _without_pictures(bag: Bag, *, depth: bool) -> list[str]:
    """Prefer a cloud with colours, then depth images that have a CameraInfo, then any depth."""
    clouds = _camera_clouds(bag)
    coloured = [topic for topic in clouds if has_colour(bag.first(topic))]
    if coloured or not depth:
        return coloured
    images, infos = _one_transport(bag.depth_topics()), bag.topics(INFO_TYPE)
    return [topic for topic in images if _info_beside(topic) in infos] or clouds or images


def _one_transport(topics: list[str]) -> list[str]:
    """Leave out the compressed copy of a raw topic, and the second compressed copy."""
    streams: dict[str, str] = {}
    for topic in sorted(topics):
        streams.setdefault(re.sub("/compressed(Depth)?$", "", topic), topic)
    return list(streams.values())


def _camera_clouds(bag: Bag) -> list[str]:
    firsts = ((topic, bag.first(topic)) for topic in bag.topics(CLOUD_TYPE))
    return [
        topic
        for topic, first in firsts
        if first
        and not NOT_A_CAMERA.search(f"{topic}/{_frame(first)}".lower())
        and "z" in (names := {one.name for one in first.fields})
        and LIDAR_FIELDS.isdisjoint(names)
    ]


def _depth_topic(bag: Bag, image: str) -> str | None:
    """Prefer depth that is registered to the images, and then the topic nearest to theirs."""
    frame = _frame(bag.first(image))

    def preference(topic: str) -> tuple[bool, int, bool]:
        shared = PurePosixPath(os.path.commonpath([f"/{image}", f"/{topic}"])).parts
        first = bag.first(topic)
        return _frame(first) == frame, len(shared), not is_compressed(first)

    return max(bag.depth_topics() or _camera_clouds(bag), key=preference, default=None)


def _frame(message: Any) -> str:
    return frame_name(message.header.frame_id) if message else ""


def _size(message: Any) -> tuple[int, int]:
    return getattr(message, "width", 0), getattr(message, "height", 0)
