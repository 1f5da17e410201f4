"""A bag's frames, each with the object's true pose."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError, ImageError, TransformError
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.geometry import Camera, Pose
from afpose_core.observation import Observation
from afpose_ros.bags.playback import Playback, pose_frame
from afpose_ros.bags.reading import POSE_TYPE, Bag
from afpose_ros.bags.topics import Sources
from afpose_ros.cameras import Optics
from afpose_ros.frames import FrameMessages, frame_optics, read_frame
from afpose_ros.messages import SECOND, frame_name, stamp_ns

logger = logging.getLogger(__name__)

NOT_AN_OBJECT = re.compile(r"goal|waypoint|setpoint|initial_?pose|desired|command|(^|[/_])cmd")
# A topic that nobody named must show the object in this share of the frames to be believed.
MIN_SHARE_IN_VIEW = 0.05
LOGGED_FAULTS = 5


class Recording:
    """`centre` is the middle of the object, in its own frame. With no name there is no truth."""

    def __init__(
        self, bag: Bag, sources: Sources, object_name: str | None, centre: Array | None = None
    ) -> None:
        self.bag, self._name, self._sources = bag, object_name or "", sources
        self.tolerance = round(sources.tolerance * SECOND)
        self.counts = Counter(frames_without_truth=0, frames_unreadable=0)
        self.estimate_topic = sources.estimate_topic and bag.named(
            sources.estimate_topic, POSE_TYPE
        )
        topics = [bag.named(topic, POSE_TYPE) for topic in sources.truth_topics]
        guessed = [] if topics or sources.truth_frames or object_name is None else self._guess()
        frames = [*map(pose_frame, topics + guessed), *map(frame_name, sources.truth_frames)]
        self.truths = list(dict.fromkeys(frames))
        poses = list(dict.fromkeys(filter(None, [*topics, *guessed, self.estimate_topic])))
        frames = [*self.truths, frame_name(sources.fixed_frame)]
        self.playback = Playback(bag, [sources], frames=frames, pose_topics=poses)
        (self.image_topic,) = self.playback.cameras
        self.playback.require_placed(frame_name(sources.fixed_frame))
        for truth in self.truths if len(self.truths) > 1 else ():
            self.playback.require_placed(truth)
        self._said: set[str] = set()
        for topic in guessed:
            logger.info("Taking the true poses from %s", topic)
            if not topic.startswith("/truth/"):
                self._check_guess(topic, np.zeros(3) if centre is None else centre)

    def truths_at(self, optics: Optics, time: int) -> tuple[Truth, ...]:
        """Return the true poses that there are at a time, in the camera's own frame."""
        frame, lookup = frame_name(optics.frame_id), self.playback.transforms.lookup
        poses = ((truth, lookup(frame, truth, time, self.tolerance)) for truth in self.truths)
        back = optics.frame_from_camera.inverse()
        return tuple(Truth(self._name, back @ pose, key) for key, pose in poses if pose)

    def label(self, image: Any, recorded: int) -> tuple[Camera, Pose] | None:
        """Return an image message's camera and true pose, if it has both, and one truth."""
        time = self.playback.timeline.time(stamp_ns(image), recorded)
        frame = self.playback.without_depth(self.image_topic, image, time)
        try:
            optics = frame.reader.optics(image, frame.info)
        except CameraError as error:
            self._say("Not using a frame's true pose", str(error))
            return None
        truths = self.truths_at(optics, time)
        return (optics.camera, truths[0].pose) if len(truths) == len(self.truths) == 1 else None

    def samples(self, *, every_frame: bool = False) -> Iterator[tuple[Sample, Optics]]:
        """Yield the frames that have a true pose, or else every frame, and count the others."""
        frame, usable, fault = None, 0, None
        for played in self.playback.frames():
            try:
                messages = played.require()
                optics = frame_optics(messages, self.playback.transforms)
                frame, truths = frame_name(optics.frame_id), self.truths_at(optics, messages.time)
                is_usable = bool(truths) or not self.truths
                self.counts["frames_without_truth"] += not is_usable
                if not (is_usable or every_frame):
                    continue
                seen = self._observation(played.name, messages)
            except (ImageError, CameraError, TransformError) as error:
                self.counts["frames_unreadable"] += 1
                fault = fault or error
                self._say(f"Leaving out {played.name}", str(error))
                continue
            usable += is_usable
            complete = self._sources.complete_truth if len(truths) == len(self.truths) else False
            camera = seen.camera if seen else optics.camera
            sample = Sample(
                played.name, 0, played.number, camera, truths, None, messages.time, complete
            )
            if seen is not None:
                sample = replace(
                    sample, observe=partial(_itself, seen), read_depth=partial(_depth, seen)
                )
            yield sample, optics
        if not usable:
            self._explain_emptiness(frame, fault)

    def _observation(self, name: str, messages: FrameMessages) -> Observation | None:
        try:
            reading = read_frame(
                messages, self.playback.transforms, fixed_frame=self._sources.fixed_frame
            )
        except TransformError:
            self.counts["frames_without_tf"] += 1
            return None
        if reading.depth_fault:
            self._say(f"Not using the depth of {name}", reading.depth_fault)
        return reading.observation

    def _explain_emptiness(self, frame: str | None, fault: Exception | None) -> None:
        if fault is not None:
            raise type(fault)(f"{self.bag.path} has no usable frame on {self.image_topic}: {fault}")
        for truth in self.truths if frame is not None else ():
            self.playback.transforms.require_link(frame or "", truth)
        raise self.bag.error(
            f"has no usable frame on {self.image_topic}: "
            f"{self.counts['frames_without_truth']} have no true pose within --tolerance"
        )

    def _say(self, what: str, why: str) -> None:
        if why not in self._said and len(self._said) < LOGGED_FAULTS:
            self._said.add(why)
            logger.warning("%s, and any like it: %s", what, why)

    def _guess(self) -> list[str]:
        topics = truth_candidates(self.bag, self.estimate_topic)
        if own := [
            t for t in topics if re.fullmatch(rf"/truth/{re.escape(self._name)}([_/]\d+)?", t)
        ]:
            return own
        likely = [
            t for t in topics if t.startswith("/truth/") or not NOT_AN_OBJECT.search(t.lower())
        ]
        if topics and not likely:
            raise self.bag.error(
                f"has poses only on {' and '.join(topics)}, which by the name is a goal and not "
                "the object's true pose: give --truth-topic, --truth-frame or --no-truth"
            )
        return [self.bag.only(likely, "true poses", "--truth-topic or --truth-frame")]

    def _check_guess(self, topic: str, centre: Array) -> None:
        checked = in_view = 0
        entries = self.playback.entries[self.image_topic]
        for _, time, header_only in entries[:: len(entries) // 500 + 1]:
            frame = self.playback.without_depth(self.image_topic, header_only, time)
            with suppress(CameraError):
                optics = frame.reader.optics(header_only, frame.info)
                camera, checked = optics.camera.as_pinhole(), checked + 1
                for truth in self.truths_at(optics, time):
                    place = truth.pose.apply(centre)
                    margin = max(camera.known_size) / 2
                    is_near = camera.contains(camera.project(place), margin=margin)
                    in_view += bool(place[2] > 0.01 and is_near)
        if in_view < MIN_SHARE_IN_VIEW * checked:
            raise self.bag.error(
                f"has poses on {topic}, but they put the object in view in only {in_view} of "
                f"{checked} frames, so they are not taken for the truth: give --truth-topic or "
                "--truth-frame, and check --tolerance"
            )


def truth_candidates(bag: Bag, estimate_topic: str | None = None) -> list[str]:
    # Scoring afpose against its own recorded output would look perfect.
    return [t for t in bag.topics(POSE_TYPE) if t != estimate_topic and "/afpose/" not in t]


def _depth(seen: Observation) -> Array | None:
    return seen.depth.registered(seen.camera) if seen.depth else None


def _itself(observation: Observation) -> Observation:
    return observation
