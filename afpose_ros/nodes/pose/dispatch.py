"""The active pose node: it takes frames and calls, and decides which frames are worked on."""

from typing import Any

from afpose_ros.nodes.inputs.assembly import Inputs
from afpose_ros.nodes.inputs.camera import Demand, ReceivedFrame
from afpose_ros.nodes.outputs.diagnostics import Diagnostics
from afpose_ros.nodes.pose.processing import FrameProcessor
from afpose_ros.nodes.pose.requests import Answer, LocateRequest, LocateRequests
from afpose_ros.nodes.process.worker import NewestOnly

# A frame, and the calls that it answers.
Job = tuple[ReceivedFrame, list[LocateRequest]]


class Dispatcher:
    """`_work` runs on a thread of its own, and all else on the executor's."""

    def __init__(self, node: Any, processor: FrameProcessor, diagnostics: Diagnostics) -> None:
        self._processor, self._diagnostics = processor, diagnostics
        self._requests, self._demand = LocateRequests(), Demand()
        self._newest: dict[str, ReceivedFrame] = {}
        self._inputs = Inputs(node, processor.parameters, processor.tf, self._demand, self._offer)
        self._worker: NewestOnly[Job] = NewestOnly(self._work)
        self.refresh()

    @property
    def is_idle(self) -> bool:
        return self._demand.is_idle

    def refresh(self) -> None:
        for request in self._requests.take_expired():
            self._fail(request, self._why_expired(request))
        self._update_demand()
        self._inputs.refresh()

    def waiting_for(self) -> dict[str, str]:
        return self._inputs.waiting_for(frames_are_due=self._demand.is_continuous)

    def ask(self, request: LocateRequest) -> None:
        self._requests.add(request)
        # The executor may have handed over a frame that arrived just after the call.
        for frame in sorted(self._newest.values(), key=lambda one: one.at):
            self._serve(frame)
        self._update_demand()

    def close(self) -> None:
        self._inputs.close()
        self._worker.close()
        for request in self._requests.take_all():
            self._fail(request, "the node was deactivated")

    def _offer(self, frame: ReceivedFrame) -> None:
        self._newest[source := frame.messages.source] = frame
        if not self._serve(frame) and self._demand.is_continuous:
            self._diagnostics.dropped += self._worker.offer((frame, []), source)

    def _serve(self, frame: ReceivedFrame) -> bool:
        if requests := self._requests.assign(frame):
            self._worker.offer((frame, requests), frame.messages.source, keep=True)
            self._update_demand()
        return bool(requests)

    def _update_demand(self) -> None:
        self._demand.is_continuous = self._processor.parameters.continuous
        self._demand.model_needs_depth = self._processor.estimator.needs_depth
        self._demand.has_request = self._requests.need_a_frame
        self._inputs.follow_demand()

    def _work(self, job: Job, is_behind: bool) -> None:
        frame, assigned = job
        requests = self._requests.take(assigned)
        if requests or self._demand.is_continuous:
            answer = self._processor.process(
                frame, is_requested=bool(requests), is_behind=is_behind
            )
            for request in requests:
                request.reply(answer)

    def _why_expired(self, request: LocateRequest) -> str:
        limit = f"locate_timeout, {request.timeout:g} s"
        if request.has_frame:
            return f"earlier calls kept the node busy for longer than {limit}"
        lacks = "; ".join(filter(None, self._inputs.waiting_for(frames_are_due=True).values()))
        advice = f"It is waiting for {lacks}. " * bool(lacks)
        return (
            f"no whole frame came within {limit}. {advice}"
            "A frame counts only if it arrives after the call"
        )

    def _fail(self, request: LocateRequest, fault: str) -> None:
        self._diagnostics.unanswered(fault)
        request.reply(Answer(fault=fault))
