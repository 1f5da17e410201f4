"""A bag's frames, each with its camera and the object's true pose."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from afpose_core.arrays import image_size
from afpose_core.errors import ImageError
from afpose_core.evaluation.scoring import Sample
from afpose_core.geometry import Camera, Pose
from afpose_ros.bags.reading import IMAGE_TYPES, INFO_TYPE, POSE_TYPE, TF_TYPES, Bag
from afpose_ros.encodings import decode_image
from afpose_ros.messages import SECOND, camera_from_info, is_rectified, stamp_ns
from afpose_ros.transforms import Transforms, frame_name

TOLERANCE_SECONDS = 0.02


@dataclass(frozen=True)
class Sources:
    """Where in a bag things are. What is not named is found by its type, if that is unambiguous."""

    image_topic: str | None = None
    camera_info_topic: str | None = None
    camera: Camera | None = None
    truth_topic: str | None = None
    truth_frame: str | None = None
    estimate_topic: str | None = None
    tolerance: float = TOLERANCE_SECONDS


class Recording:
    """Holds the bag's poses and cameras, and reads its images one at a time."""

    def __init__(self, bag: Bag, sources: Sources, object_name: str) -> None:
        self.bag, self._name = bag, object_name
        self.counts = Counter(frames_without_truth=0, frames_unreadable=0)
        self.image_topic = self._image_topic(sources)
        self.estimate_topic = sources.estimate_topic and bag.named(
            sources.estimate_topic, POSE_TYPE
        )
        self.truth = self._truth(sources)
        self.transforms = Transforms(round(sources.tolerance * SECOND))
        self.estimates: list[Any] = []
        self._cameras = [(0, sources.camera)] if sources.camera else self._read_cameras(sources)
        self._read_poses()

    def camera_at(self, stamp: int) -> Camera:
        index = bisect_right(self._cameras, stamp, key=lambda one: one[0])
        return self._cameras[max(index - 1, 0)][1]

    def truth_for(self, message: Any) -> Pose | None:
        frame = frame_name(message.header.frame_id)
        return self.transforms.lookup(frame, self.truth, stamp_ns(message))

    def samples(self) -> Iterator[tuple[Sample, str]]:
        """Yield the frames that have a true pose, with their frame ids, and count the others."""
        frame, usable = "", 0
        for number, (_, message) in enumerate(self.bag.messages([self.image_topic])):
            stamp, frame = stamp_ns(message), frame_name(message.header.frame_id)
            if (truth := self.truth_for(message)) is None:
                self.counts["frames_without_truth"] += 1
                continue
            try:
                image = decode_image(message)
            except ImageError:
                self.counts["frames_unreadable"] += 1
                continue
            usable += 1
            camera, name = (
                self.camera_at(stamp).for_size(image_size(image)),
                f"{self.image_topic} #{number}",
            )
            yield Sample(name, 0, number, camera, ((self._name, truth),), image.copy, stamp), frame
        if not usable:
            self.transforms.require_link(frame, self.truth)
            raise self.bag.error(
                f"has no usable frame on {self.image_topic}: "
                f"{self.counts['frames_unreadable']} cannot be read, and "
                f"{self.counts['frames_without_truth']} have no true pose within --tolerance"
            )

    def _image_topic(self, sources: Sources) -> str:
        if sources.image_topic:
            return self.bag.named(sources.image_topic, *IMAGE_TYPES)
        # A bag that was recorded beside the pose node holds that node's pictures too.
        topics = [
            t
            for t in self.bag.picture_topics()
            if not t.endswith("/overlay") and "/saliency/" not in t
        ]
        return self.bag.only(topics, "camera images", "--image-topic")

    def _truth(self, sources: Sources) -> str:
        if sources.truth_frame:
            return frame_name(sources.truth_frame)
        if sources.truth_topic:
            return "/" + self.bag.named(sources.truth_topic, POSE_TYPE).lstrip("/")
        # Scoring afpose against its own recorded output would look perfect.
        topics = [
            t
            for t in self.bag.topics(POSE_TYPE)
            if t != self.estimate_topic and "/afpose/" not in t
        ]
        named = [topic for topic in topics if topic == f"/truth/{self._name}"]
        found = self.bag.only(named or topics, "true poses", "--truth-topic or --truth-frame")
        return "/" + found.lstrip("/")

    def _read_cameras(self, sources: Sources) -> list[tuple[int, Camera]]:
        if sources.camera_info_topic:
            topic = self.bag.named(sources.camera_info_topic, INFO_TYPE)
        else:
            topics = self.bag.topics(INFO_TYPE)
            beside = (
                self.image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
            )
            candidates = [beside] if beside in topics else topics
            topic = self.bag.only(candidates, "CameraInfo", "--camera-info-topic or --camera")
        cameras: list[tuple[int, Camera]] = []
        for _, info in self.bag.messages([topic]):
            camera = camera_from_info(info, rectified=is_rectified(self.image_topic))
            if not cameras or camera != cameras[-1][1]:
                cameras.append((stamp_ns(info), camera))
        if not cameras:
            raise self.bag.error(f"has no message on {topic}: give the camera with --camera")
        return sorted(cameras, key=lambda one: one[0])

    def _read_poses(self) -> None:
        truths = [t for t in self.bag.topics(POSE_TYPE) if "/" + t.lstrip("/") == self.truth]
        topics = [*self.bag.topics(*TF_TYPES), *truths, *filter(None, [self.estimate_topic])]
        for topic, message in self.bag.messages(topics):
            if topic == self.estimate_topic:
                self.estimates.append(message)
            if topic in truths:
                self.transforms.add_pose(self.truth, message)
            elif topic != self.estimate_topic:
                self.transforms.add_tf(message, static=topic.endswith("tf_static"))
