"""The service `~/locate`."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from std_srvs.srv import Trigger

from afpose_ros.messages import SECOND
from afpose_ros.nodes.pose.requests import Answer, Reply
from afpose_ros.nodes.process.arrival import steady_time
from afpose_ros.streaming import OutputFrame, fault_as_json


class LocateService:
    """`ask` takes the time at which a call arrived, and a function that any thread may reply by."""

    def __init__(self, node: Any, output: OutputFrame, ask: Callable[[float, Reply], None]) -> None:
        self._output, self._ask = output, ask
        service = node.create_service(Trigger, "~/locate", lambda _, response: response)
        # rclpy has no deferred responses, and shows a callback no header. The header alone tells
        # whether a call came before a frame that the executor noticed in the same pass.
        self._respond, service.send_response = service.send_response, self._on_call

    def _on_call(self, response: Any, header: Any) -> None:
        self._ask(steady_time(header.received_timestamp), partial(self._reply, response, header))

    def _reply(self, response: Any, header: Any, answer: Answer) -> None:
        frame, result = answer.frame, answer.result
        line: dict[str, Any] = {}
        if frame:
            line = {"topic": frame.topic, "frame": frame.number}
            line["stamp"] = frame.messages.time / SECOND
        if result:
            line |= {"frame_id": result.frame_id} | result.as_json()
        else:
            line |= fault_as_json(answer.fault, self._output)
        response.success = bool(result and result.detections)
        response.message = json.dumps(line, allow_nan=False)
        self._respond(response, header)
