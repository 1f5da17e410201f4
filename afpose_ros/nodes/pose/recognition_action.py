"""The action `recognize_objects`, which MoveIt's RViz plugin calls."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from object_recognition_msgs.action import ObjectRecognition
from object_recognition_msgs.msg import ObjectType, RecognizedObject, RecognizedObjectArray
from rclpy.action import ActionServer, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from afpose_core.inference.detection import Detection
from afpose_ros.nodes.outputs.messages import BUILDER, covariance_message
from afpose_ros.nodes.pose.requests import Answer, Reply

# Results are kept for clients that ask late, but not for rclpy's default of a quarter of an hour.
RESULT_SECONDS = 60


class RecognitionAction:
    """`ask` is as for `LocateService`."""

    def __init__(self, node: Any, ask: Callable[[float, Reply], None]) -> None:
        self._node, self._ask = node, ask
        self._answers: dict[int, Future] = {}
        ActionServer(
            node,
            ObjectRecognition,
            "recognize_objects",
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=self._judge,
            result_timeout=RESULT_SECONDS,
        )

    def _judge(self, goal: Any) -> Any:
        if goal.use_roi and len(goal.filter_limits) != 6:
            self._node.get_logger().error(
                "Refusing a goal: filter_limits must be x_min, x_max, y_min, y_max, z_min, z_max"
            )
            return GoalResponse.REJECT
        # A client may trigger its camera as soon as it hears that the goal is accepted, which is
        # before the goal is executed.
        executor = self._node.executor
        future = self._answers[id(goal)] = Future(executor=executor)

        def reply(answer: Answer) -> None:
            future.set_result(answer)
            executor.wake()

        self._ask(time.monotonic(), reply)
        return GoalResponse.ACCEPT

    async def _execute(self, handle: Any) -> Any:
        answer = await self._answers.pop(id(handle.request))
        frame, result = answer.frame, answer.result
        if result is None:
            handle.abort()
            return ObjectRecognition.Result()
        found, goal = result.detections, handle.request
        if goal.use_roi:
            low, high = np.reshape(goal.filter_limits, (3, 2)).T
            centres = ((one, one.pose.apply(answer.bodies[one.object].centre)) for one in found)
            found = [one for one, centre in centres if ((low <= centre) & (centre <= high)).all()]
        header = BUILDER.header(frame.messages.time, result.frame_id)
        objects = [_recognized(header, one) for one in found]
        handle.succeed()
        array = RecognizedObjectArray(header=header, objects=objects)
        return ObjectRecognition.Result(recognized_objects=array)


def _recognized(header: Any, detection: Detection) -> Any:
    return RecognizedObject(
        header=header,
        type=ObjectType(key=detection.object),
        confidence=float(detection.score),
        pose=PoseWithCovarianceStamped(header=header, pose=covariance_message(detection)),
    )
