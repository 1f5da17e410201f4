"""A bag's frames, each with the object's true pose."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError, ImageError
from afpose_core.evaluation.scoring import Sample
from afpose_core.geometry import Camera, Pose
from afpose_core.observation import Observation
from afpose_ros.bags.playback import Playback, pose_frame
from afpose_ros.bags.reading import POSE_TYPE, Bag
from afpose_ros.bags.topics import Sources
from afpose_ros.cameras import Optics
from afpose_ros.frames import read_frame
from afpose_ros.messages import SECOND, frame_name, stamp_ns

logger = logging.getLogger(__name__)

NOT_AN_OBJECT = re.compile(r"goal|waypoint|setpoint|initial_?pose|desired|command|(^|[/_])cmd")
# A topic that nobody named must show the object in this share of the frames to be believed.
MIN_SHARE_IN_VIEW = 0.05
LOGGED_FAULTS = 5


class Recording:
    """`centre` is the middle of the object, in its own frame."""

    def __init__(
        self, bag: Bag, sources: Sources, object_name: str, centre: Array | None = None
    ) -> None:
        self.bag, self._name, self.tolerance = bag, object_name, round(sources.tolerance * SECOND)
        self.counts = Counter(frames_without_truth=0, frames_unreadable=0)
        self.estimate_topic = sources.estimate_topic and bag.named(
            sources.estimate_topic, POSE_TYPE
        )
        topic = None if sources.truth_frame else self._truth_topic(sources.truth_topic)
        self.truth = pose_frame(topic) if topic else frame_name(sources.truth_frame or "")
        topics = list(dict.fromkeys(filter(None, [topic, self.estimate_topic])))
        self.playback = Playback(bag, [sources], frames=[self.truth], pose_topics=topics)
        (self.image_topic,) = self.playback.cameras
        self._said: set[str] = set()
        if topic and not sources.truth_topic:
            logger.info("Taking the true poses from %s", topic)
            if not topic.startswith("/truth/"):
                self._check_guess(topic, np.zeros(3) if centre is None else centre)

    def truth_at(self, optics: Optics, time: int) -> Pose | None:
        """Return the true pose in the camera's own frame."""
        frame = frame_name(optics.frame_id)
        pose = self.playback.transforms.lookup(frame, self.truth, time, self.tolerance)
        return pose and optics.frame_from_camera.inverse() @ pose

    def label(self, image: Any, recorded: int) -> tuple[Camera, Pose] | None:
        """Return an image message's camera and true pose, if it has both."""
        time = self.playback.clock.time(stamp_ns(image), recorded)
        frame = self.playback.without_depth(self.image_topic, image, time)
        try:
            optics = frame.reader.optics(image, frame.info)
        except CameraError as error:
            self._say("Not using a frame's true pose", str(error))
            return None
        return (optics.camera, pose) if (pose := self.truth_at(optics, time)) else None

    def samples(self) -> Iterator[tuple[Sample, Optics]]:
        """Yield the frames that have a true pose, and count the others."""
        frame, usable, fault = None, 0, None
        for played in self.playback.frames():
            try:
                messages = played.require()
                optics = messages.reader.optics(messages.image, messages.info)
                frame = frame_name(optics.frame_id)
                if (truth := self.truth_at(optics, messages.time)) is None:
                    self.counts["frames_without_truth"] += 1
                    continue
                reading = read_frame(messages, self.playback.transforms)
            except (ImageError, CameraError) as error:
                self.counts["frames_unreadable"] += 1
                fault = fault or error
                self._say(f"Leaving out {played.name}", str(error))
                continue
            if reading.depth_fault:
                self._say(f"Not using the depth of {played.name}", reading.depth_fault)
            usable += 1
            observe, truths = partial(_itself, reading.observation), ((self._name, truth),)
            camera = reading.optics.camera
            yield (
                Sample(played.name, 0, played.number, camera, truths, observe, messages.time),
                optics,
            )
        if not usable:
            self._explain_emptiness(frame, fault)

    def _explain_emptiness(self, frame: str | None, fault: Exception | None) -> None:
        if fault is not None:
            raise type(fault)(f"{self.bag.path} has no usable frame on {self.image_topic}: {fault}")
        if frame is not None:
            self.playback.transforms.require_link(frame, self.truth)
        raise self.bag.error(
            f"has no usable frame on {self.image_topic}: "
            f"{self.counts['frames_without_truth']} have no true pose within --tolerance"
        )

    def _say(self, what: str, why: str) -> None:
        if why not in self._said and len(self._said) < LOGGED_FAULTS:
            self._said.add(why)
            logger.warning("%s, and any like it: %s", what, why)

    def _truth_topic(self, named: str | None) -> str:
        if named:
            return self.bag.named(named, POSE_TYPE)
        # Scoring afpose against its own recorded output would look perfect.
        topics = [
            t
            for t in self.bag.topics(POSE_TYPE)
            if t != self.estimate_topic and "/afpose/" not in t
        ]
        own = [topic for topic in topics if topic == f"/truth/{self._name}"]
        likely = [
            t for t in topics if t.startswith("/truth/") or not NOT_AN_OBJECT.search(t.lower())
        ]
        if topics and not likely:
            raise self.bag.error(
                f"has poses only on {' and '.join(topics)}, which by the name is a goal and not "
                "the object's true pose: give --truth-topic or --truth-frame"
            )
        return self.bag.only(own or likely, "true poses", "--truth-topic or --truth-frame")

    def _check_guess(self, topic: str, centre: Array) -> None:
        checked = in_view = 0
        entries = self.playback.entries[self.image_topic]
        for _, time, headed in entries[:: len(entries) // 500 + 1]:
            frame = self.playback.without_depth(self.image_topic, headed, time)
            with suppress(CameraError):
                optics = frame.reader.optics(headed, frame.info)
                camera, checked = optics.camera.as_pinhole(), checked + 1
                if truth := self.truth_at(optics, time):
                    place = truth.apply(centre)
                    margin = max(camera.known_size) / 2
                    is_near = camera.contains(camera.project(place), margin=margin)
                    in_view += bool(place[2] > 0.01 and is_near)
        if in_view < MIN_SHARE_IN_VIEW * checked:
            raise self.bag.error(
                f"has poses on {topic}, but they put the object in view in only {in_view} of "
                f"{checked} frames, so they are not taken for the truth: give --truth-topic or "
                "--truth-frame, and check --tolerance"
            )


def _itself(observation: Observation) -> Observation:
    return observation
