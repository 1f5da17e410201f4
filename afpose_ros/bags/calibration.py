"""A bag as a calibration file."""

from contextlib import suppress
from pathlib import Path

from afpose_core.errors import BagError
from afpose_core.files.calibration import Calibration
from afpose_ros.bags.playback import Playback
from afpose_ros.bags.reading import IMAGE_TYPES, INFO_TYPE, Bag, open_bag
from afpose_ros.bags.topics import Sources, find_camera
from afpose_ros.cameras import calibration_from_info, is_rectified
from afpose_ros.frames import depth_extrinsics


def recorded_calibration(path: Path, topic: str, *, rectified: bool) -> Calibration:
    """Return the first CameraInfo on `topic`, or else that of the bag's camera."""
    with open_bag(path) as bag:
        topic = bag.named(topic, INFO_TYPE) if topic else _info_topic(bag)
        if (info := bag.first(topic)) is None:
            raise bag.error(f"has no message on {topic}")
        return calibration_from_info(info, rectified=rectified)


def recorded_depth_camera(path: Path, topic: str) -> Calibration:
    """Return the camera of the depth images on `topic`, or else of the bag's own, and its place."""
    with open_bag(path) as bag:
        depth_topic = bag.named(topic, *IMAGE_TYPES) if topic else None
        playback = Playback(bag, [Sources(depth=True, depth_topic=depth_topic)])
        frames = (played.messages for played in playback.frames())
        frame = next((one for one in frames if one and one.depth and one.depth.info), None)
        if frame is None or frame.depth is None:
            raise bag.error("has no frame with colour, depth and the depth's own CameraInfo")
        found = calibration_from_info(frame.depth.info, rectified=is_rectified(frame.depth.topic))
        optics = frame.reader.optics(frame.image, frame.info)
        place = depth_extrinsics(frame, frame.depth, optics, playback.transforms)
        return Calibration(found.camera, depth_unit=frame.depth.unit, colour_from_depth=place)


def _info_topic(bag: Bag) -> str:
    infos = bag.topics(INFO_TYPE)
    with suppress(BagError):
        infos = [*filter(None, [find_camera(bag, Sources()).info])] or infos
    return bag.only(infos, "CameraInfo", f"{bag.path}#TOPIC")
