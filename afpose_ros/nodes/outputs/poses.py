"""The pose node's publishers, apart from saliency and diagnostics."""

import importlib
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import PoseArray, PoseStamped, PoseWithCovarianceStamped
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from afpose_core.errors import SettingsError
from afpose_core.inference.detection import Detection
from afpose_core.models.storage import SavedModel
from afpose_ros.messages import topic_names
from afpose_ros.nodes.outputs import messages
from afpose_ros.nodes.outputs.rviz_markers import rviz_markers
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import Result, draw_result

POSE_DEPTH, IMAGE_DEPTH, TF_DEPTH = 10, 2, 100


def optional_messages(package: str, needed_by: str) -> Any:
    try:
        return importlib.import_module(f"{package}.msg")
    except ImportError as error:
        raise SettingsError(
            f"{needed_by} needs {package}: "
            f"install ros-jazzy-{package.replace('_', '-')}, or turn it off"
        ) from error


def create_publisher(node: Any, kind: type, topic: str, depth: int) -> Any:
    """Publish reliably, which suits every subscriber, unless `qos_overrides` says otherwise."""
    options = QoSOverridingOptions.with_default_policies()
    return node.create_publisher(kind, topic, depth, qos_overriding_options=options)


class PoseOutputs:
    def __init__(self, node: Any, parameters: PoseParameters) -> None:
        self._node = node
        self._tf = optional_messages("tf2_msgs", "publish_tf") if parameters.publish_tf else None
        wanted = parameters.publish_detections
        self._vision = optional_messages("vision_msgs", "publish_detections") if wanted else None
        self._prefix = parameters.frame_prefix or f"{node.get_fully_qualified_name()[1:]}/"
        topics = {
            "~/pose": (PoseStamped, POSE_DEPTH),
            "~/pose_with_covariance": (PoseWithCovarianceStamped, POSE_DEPTH),
            "~/poses": (PoseArray, POSE_DEPTH),
            "~/markers": (MarkerArray, POSE_DEPTH),
            "~/overlay": (ImageMessage, IMAGE_DEPTH),
        }
        if self._tf:
            topics["/tf"] = self._tf.TFMessage, TF_DEPTH
        if self._vision:
            topics["~/detections"] = self._vision.Detection3DArray, POSE_DEPTH
        self._publishers = {
            t: create_publisher(node, k, t, depth) for t, (k, depth) in topics.items()
        }
        self._objects: dict[str, Any] = {}
        self._tokens: dict[str, str] = {}

    def serve(self, model: SavedModel) -> None:
        """Offer a topic for each of a model's objects, and withdraw those of the one before."""
        self._model, self._tokens = model, topic_names(model.manifest.names)
        for token in self._objects.keys() - self._tokens.values():
            self._node.destroy_publisher(self._objects.pop(token))
        for token in self._tokens.values() - self._objects.keys():
            topic = f"~/objects/{token}/pose"
            self._objects[token] = self._node.create_publisher(PoseStamped, topic, POSE_DEPTH)

    def publish(self, result: Result, stamp: Any, main: str, *, lasting: bool) -> None:
        """Publish the poses. `main` is the object of `~/pose`. `lasting` is for RViz's markers."""
        topics, header = self._publishers, Header(stamp=stamp, frame_id=result.frame_id)
        for one in result.detections:
            if result.targets.get(one.object) != one.instance:
                continue
            message = messages.BUILDER.pose_stamped(header, one.pose)
            if one.object == main:
                topics["~/pose"].publish(message)
            if one.object == main and one.covariance is not None:
                topics["~/pose_with_covariance"].publish(
                    PoseWithCovarianceStamped(header=header, pose=messages.covariance_message(one))
                )
            self._objects[self._tokens[one.object]].publish(message)
        if topics["~/poses"].get_subscription_count():
            own = sorted(
                (x for x in result.detections if x.object == main), key=lambda x: x.instance
            )
            poses = [messages.pose_message(one.pose) for one in own]
            topics["~/poses"].publish(PoseArray(header=header, poses=poses))
        self._publish_instances(header, result.detections)
        if topics["~/markers"].get_subscription_count():
            topics["~/markers"].publish(rviz_markers(header, result, self._model, lasting=lasting))

    def draw(self, result: Result, header: Any) -> None:
        if (topic := self._publishers["~/overlay"]).get_subscription_count():
            overlay = draw_result(result, self._model.manifest)
            topic.publish(messages.image_message(header, overlay))

    def _publish_instances(self, header: Any, detections: Sequence[Detection]) -> None:
        topics, manifest = self._publishers, self._model.manifest
        named = [(one, f"{self._tokens[one.object]}_{one.instance}") for one in detections]
        if self._tf and named and header.frame_id:
            links = [
                messages.transform_message(header, self._prefix + n, one.pose) for one, n in named
            ]
            topics["/tf"].publish(self._tf.TFMessage(transforms=links))
        if self._vision and topics["~/detections"].get_subscription_count():
            entries = [
                messages.detection_message(
                    self._vision, header, one, manifest.record(one.object), name
                )
                for one, name in named
            ]
            topics["~/detections"].publish(
                self._vision.Detection3DArray(header=header, detections=entries)
            )

    def close(self) -> None:
        for publisher in (*self._publishers.values(), *self._objects.values()):
            self._node.destroy_publisher(publisher)
