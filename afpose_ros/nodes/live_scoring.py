"""Scoring the poses on a live topic."""

from contextlib import suppress
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo

from afpose_core.errors import BagError, CameraError, SettingsError
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.geometry import Camera, Pose
from afpose_ros.cameras import CameraReader
from afpose_ros.jobs.evaluate import EvaluateJob, scored_object
from afpose_ros.jobs.recorded_poses import score_recorded
from afpose_ros.messages import SECOND, frame_name, stamp_ns
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription
from afpose_ros.nodes.inputs.tf import TfInput
from afpose_ros.nodes.outputs.poses import optional_messages

DEPTH = 200


class LiveScoring:
    """Collects estimates and truths. Each CameraInfo stands for a frame, or else each true pose."""

    def __init__(self, node: Any, job: EvaluateJob) -> None:
        self._sources = sources = job.sources
        if not sources.estimate_topic or len([*sources.truth_topics, *sources.truth_frames]) != 1:
            raise SettingsError(
                "set `bag`, or `estimate_topic` with one `truth_topic` or `truth_frame`"
            )
        self._known = scored_object(job)
        self._tf = TfInput(node, history=None)
        self._transforms, self._tolerance = self._tf.transforms, round(sources.tolerance * SECOND)
        self._reader = CameraReader(sources.image_topic or "", sources.camera)
        self._truth = frame_name(sources.truth_frames[0]) if sources.truth_frames else "/truth"
        self._transforms.want(self._truth)
        self._estimates: list[tuple[int, Any]] = []
        self._frames: dict[int, tuple[str, Camera | None]] = {}
        self._truth_frames: dict[int, tuple[str, Camera | None]] = {}
        subscribe = partial(MatchedSubscription, node, depth=DEPTH)
        self._subscriptions = [
            subscribe(PoseStamped, sources.estimate_topic, self._on_estimate),
            subscribe(CameraInfo, sources.camera_info_topic or "camera_info", self._on_info),
        ]
        for topic in sources.truth_topics:
            self._subscriptions.append(subscribe(PoseStamped, topic, self._on_truth))
        if sources.truth_frames:
            optional_messages("tf2_msgs", "truth_frame")
        self.refresh()

    def refresh(self) -> None:
        self._tf.refresh()
        for subscription in self._subscriptions:
            subscription.refresh()

    def evaluation(self) -> Evaluation:
        frames = self._frames or self._truth_frames
        stamps, scored = sorted(frames), []
        for number, stamp in enumerate(stamps):
            frame, camera = frames[stamp]
            if (
                truth := self._transforms.lookup(frame, self._truth, stamp, self._tolerance)
            ) is not None:
                truths = (Truth(self._known.name, truth),)
                sample = Sample(f"{stamp} ns", 0, number, camera, truths, None, stamp)
                scored.append((sample, frame, Pose.identity()))
        if not scored:
            topics = ", ".join(one.topic for one in self._subscriptions + self._tf.subscriptions)
            raise BagError(f"none of {len(stamps)} frames had a true pose; listened to {topics}")
        recorded = stamps, self._estimates, self._transforms
        evaluation = score_recorded(scored, *recorded, self._known, self._tolerance)
        evaluation.counts["frames_without_truth"] = len(stamps) - len(scored)
        return evaluation

    def _on_estimate(self, message: Any) -> None:
        self._transforms.want(frame_name(message.header.frame_id))
        self._estimates.append((stamp_ns(message), message))

    def _on_info(self, info: Any) -> None:
        camera, frame = self._reader.fixed, frame_name(self._reader.frame_id(info))
        with suppress(CameraError):
            camera = self._reader.optics(info, info).camera
        self._transforms.want(frame)
        self._frames[stamp_ns(info)] = frame, camera

    def _on_truth(self, message: Any) -> None:
        self._transforms.add_pose(self._truth, message, stamp_ns(message))
        self._truth_frames[stamp_ns(message)] = (
            frame_name(message.header.frame_id),
            self._reader.fixed,
        )
