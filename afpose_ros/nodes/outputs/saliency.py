"""The pose node's saliency topics."""

import time
from typing import Any

from sensor_msgs.msg import Image

from afpose_core.drawing.heatmaps import heat_over
from afpose_core.errors import AfposeError, MissingExtraError
from afpose_core.models.runtimes import Runtime
from afpose_core.saliency import TASKS
from afpose_core.saliency.process import Request, SaliencyProcess
from afpose_ros.nodes.outputs.messages import image_message
from afpose_ros.nodes.outputs.poses import IMAGE_DEPTH, create_publisher
from afpose_ros.nodes.process.worker import NewestOnly


class SaliencyOutputs:
    """Explains a frame only when someone listens, the rate allows, and the last one is done."""

    def __init__(self, node: Any, runtime: Runtime) -> None:
        self._node, self._process = node, SaliencyProcess(runtime)
        self._publishers = {
            task: [
                create_publisher(node, Image, f"~/saliency/{task}{end}", IMAGE_DEPTH)
                for end in ("", "/raw")
            ]
            for task in TASKS
        }
        self._worker: NewestOnly[tuple[Any, Request]] = NewestOnly(self._explain)
        self._last_start, self._generation = -float("inf"), 0

    def wanted_tasks(self) -> tuple[str, ...]:
        listened = self._publishers.items()
        return tuple(
            task for task, pair in listened if any(p.get_subscription_count() for p in pair)
        )

    def offer(self, header: Any, request: Request, rate: float) -> None:
        now = time.monotonic()
        if self._worker.idle and (now - self._last_start) * rate >= 1:
            self._last_start = now
            self._worker.offer((header, request))

    def forget_model(self) -> None:
        self._generation += 1
        self._process.stop()

    def close(self) -> None:
        self.forget_model()
        self._worker.close()
        self._process.stop()
        for pair in self._publishers.values():
            for publisher in pair:
                self._node.destroy_publisher(publisher)

    def _explain(self, job: tuple[Any, Request], _displaced: bool) -> None:
        (header, request), generation = job, self._generation
        try:
            maps = self._process.explain(request)
        except AfposeError as error:
            if isinstance(error, MissingExtraError):
                self._node.get_logger().warning(f"No saliency: {error}", once=True)
            elif generation == self._generation:
                self._node.get_logger().warning(f"No saliency: {error}", throttle_duration_sec=10)
            return
        for task, heatmap in maps.items():
            over_frame, raw = self._publishers[task]
            raw.publish(image_message(header, heatmap))
            if over_frame.get_subscription_count():
                over_frame.publish(image_message(header, heat_over(request.image, heatmap)))
