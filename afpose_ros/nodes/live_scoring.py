"""Scoring the poses on a live topic."""

from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo

from afpose_core.errors import BagError, CameraError, SettingsError
from afpose_core.evaluation.evaluate import Evaluation
from afpose_core.evaluation.scoring import Sample
from afpose_core.geometry import Camera
from afpose_ros.jobs.evaluate import EvaluateJob, score_recorded, scored_object
from afpose_ros.messages import SECOND, camera_from_info, stamp_ns
from afpose_ros.nodes.pose_outputs import optional_messages
from afpose_ros.nodes.subscriptions import MatchedSubscription
from afpose_ros.transforms import Transforms, frame_name

DEPTH = 200


class LiveScoring:
    """Collects estimates and truths. Each CameraInfo stands for a frame, or else each true pose."""

    def __init__(self, node: Any, job: EvaluateJob) -> None:
        self._sources = sources = job.sources
        if not sources.estimate_topic or not (sources.truth_topic or sources.truth_frame):
            raise SettingsError(
                "set `bag`, or `estimate_topic` with `truth_topic` or `truth_frame`"
            )
        self._known = scored_object(job)
        self._transforms = Transforms(round(sources.tolerance * SECOND))
        self._truth = frame_name(sources.truth_frame or "") or "/truth"
        self._estimates: list[Any] = []
        self._frames: dict[int, tuple[str, Camera | None]] = {}
        self._truth_frames: dict[int, tuple[str, Camera | None]] = {}
        subscribe = partial(MatchedSubscription, node, depth=DEPTH)
        self._subscriptions = [
            subscribe(PoseStamped, sources.estimate_topic, self._estimates.append),
            subscribe(CameraInfo, sources.camera_info_topic or "camera_info", self._on_info),
        ]
        if sources.truth_topic and not sources.truth_frame:
            self._subscriptions.append(subscribe(PoseStamped, sources.truth_topic, self._on_truth))
        if sources.truth_frame or find_spec("tf2_msgs"):
            kind, add = (
                optional_messages("tf2_msgs", "truth_frame").TFMessage,
                self._transforms.add_tf,
            )
            self._subscriptions += [
                subscribe(kind, "/tf", partial(add, static=False)),
                subscribe(kind, "/tf_static", partial(add, static=True), latched=True),
            ]
        self.refresh()

    def refresh(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()

    def evaluation(self) -> Evaluation:
        frames = self._frames or self._truth_frames
        stamps, scored = sorted(frames), []
        for number, stamp in enumerate(stamps):
            frame, camera = frames[stamp]
            if (truth := self._transforms.lookup(frame, self._truth, stamp)) is not None:
                truths = ((self._known.name, truth),)
                scored.append(
                    (Sample(f"{stamp} ns", 0, number, camera, truths, None, stamp), frame)
                )
        if not scored:
            topics = ", ".join(subscription.topic for subscription in self._subscriptions)
            raise BagError(f"none of {len(stamps)} frames had a true pose; listened to {topics}")
        recorded = stamps, self._estimates, self._transforms
        evaluation = score_recorded(scored, *recorded, self._known, self._sources.tolerance)
        evaluation.counts["frames_without_truth"] = len(stamps) - len(scored)
        return evaluation

    def _on_info(self, info: Any) -> None:
        camera = self._sources.camera
        with suppress(CameraError):
            camera = camera or camera_from_info(info)
        self._frames[stamp_ns(info)] = frame_name(info.header.frame_id), camera

    def _on_truth(self, message: Any) -> None:
        self._transforms.add_pose(self._truth, message)
        self._truth_frames[stamp_ns(message)] = (
            frame_name(message.header.frame_id),
            self._sources.camera,
        )
