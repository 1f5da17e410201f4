"""Getting each demo frame's pose and pictures: from the node over DDS, or with no ROS."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from afpose_core.arrays import Image
from afpose_core.drawing.heatmaps import heat_over
from afpose_core.drawing.overlay import draw_detections
from afpose_core.errors import AfposeError
from afpose_core.extras import has_extra
from afpose_core.geometry import Camera, Pose
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.saliency.explainer import Explainer
from afpose_core.tracking.tracker import Tracker
from afpose_ros.encodings import decode_image
from afpose_ros.messages import SECOND, pose_from_parts, stamp_ns

RATE = 15
SHOWN_TASKS = ("rotation", "translation")
# The first map waits for TensorFlow to load.
MAP_SECONDS = 120


class DemoResult(NamedTuple):
    """The poses in the order of their numbers, and the first one's maps."""

    poses: list[Pose]
    overlay: Image
    maps: dict[str, Image]


def available_tasks() -> tuple[str, ...]:
    return SHOWN_TASKS if has_extra("saliency") else ()


def through_node(model: Path, images: Iterable[Image], camera: Camera) -> Iterator[DemoResult]:
    """Send each frame once the last is answered, so that a slow computer misses none."""
    from geometry_msgs.msg import PoseArray
    from sensor_msgs.msg import Image as ImageMessage

    from afpose_ros.harness.peer import Peer, isolate, node_process

    isolate()
    tasks = available_tasks()
    namespace, parameters = (
        f"/demo_{os.getpid()}",
        {"model": str(model), "saliency_rate": 1000.0, "instance": 0},
    )
    with (
        TemporaryDirectory() as folder,
        node_process(
            "pose_node", namespace, parameters, log := Path(folder, "node.log")
        ) as process,
        closing(Peer(namespace)) as peer,
    ):
        peer.listen(PoseArray, "afpose/poses")
        for topic in ("overlay", *(f"saliency/{task}" for task in tasks)):
            peer.listen(ImageMessage, f"afpose/{topic}")
        peer.wait_for_node(process, log)

        def reply(topic: str, stamp: int, seconds: float) -> Any:
            messages = peer.received[f"afpose/{topic}"]
            if peer.spin_until(lambda: messages and stamp_ns(messages[-1]) == stamp, seconds):
                del messages[:-1]
                return messages[-1]
            return None

        def ask(image: Image, stamp: int, seconds: float) -> DemoResult | None:
            peer.send(image, camera, stamp)
            if (overlay := reply("overlay", stamp, 2)) is None:
                return None
            if (found := reply("poses", stamp, 2)) is None:
                return None
            if not found.poses:
                return DemoResult([], decode_image(overlay), {})
            maps = {task: reply(f"saliency/{task}", stamp, seconds) for task in tasks}
            if maps and all(message is None for message in maps.values()):
                return None
            pictures = {task: decode_image(one) for task, one in maps.items() if one is not None}
            poses = [pose_from_parts(one.position, one.orientation) for one in found.poses]
            return DemoResult(poses, decode_image(overlay), pictures)

        for index, image in enumerate(images):
            stamp = SECOND + index * SECOND // RATE
            # A frame is repeated while discovery finishes, or while the last map is being sent.
            tries = (ask(image, stamp + again, 1) for again in range(MAP_SECONDS // 2))
            if (answer := next(filter(None, tries), None)) is None:
                raise AfposeError(f"the node does not answer: {' '.join(log.read_text().split())}")
            yield answer


def in_process(model: Path, images: Iterable[Image], camera: Camera) -> Iterator[DemoResult]:
    estimator, tasks = PoseEstimator.load(model), available_tasks()
    tracker, explainer = Tracker(estimator), Explainer(estimator)
    for index, image in enumerate(images):
        found = tracker.update(image, camera, index / RATE)
        found.sort(key=lambda one: one.instance)
        maps = explainer.explain(image, camera, found[0], tasks=tasks) if found and tasks else {}
        yield DemoResult(
            [one.pose for one in found],
            draw_detections(image, camera, found, estimator.model.manifest),
            {task: heat_over(image, heatmap) for task, heatmap in maps.items()},
        )
