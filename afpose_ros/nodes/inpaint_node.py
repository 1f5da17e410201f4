"""`inpaint_node`: does what `afpose inpaint` does, and exits."""

import math
from pathlib import Path
from typing import Literal

from rclpy.node import Node

from afpose_core.errors import SettingsError
from afpose_core.markers.inpainters.options import GeminiOptions
from afpose_ros.bags.selection import Wishes
from afpose_ros.jobs.inpaint import InpaintJob, describe, run_inpaint
from afpose_ros.nodes.parameters import declare_parameters, parameter
from afpose_ros.nodes.recording_parameters import RecordingParameters, optional_path
from afpose_ros.nodes.running import INTERRUPTED, destroying, run_node

NAME = "afpose_inpaint"


class InpaintParameters(RecordingParameters):
    topics: str = parameter("", "Image topics to clean, between commas; empty for all")
    copy_unchecked: str = parameter("", "Topics or unlisted files to keep as they are")
    leave_out: str = parameter("", "Topics or unlisted files to leave out")
    board: str = parameter("", "A printed board's description, or a file from afpose board")
    backend: Literal["local", "gemini"] = parameter("local", "gemini sends frames to Google")
    gemini_model: str = parameter(GeminiOptions.model, "The Gemini model")
    concurrency: int = parameter(GeminiOptions.concurrency, "Gemini requests at once", ge=1, le=64)
    max_requests: int = parameter(
        int(GeminiOptions.max_requests),
        "Stop after this many Gemini requests; -1 for no limit",
        ge=-1,
    )
    dry_run: bool = parameter(False, "Only count the frames and requests")

    def as_job(self) -> InpaintJob:
        if not self.bag or not self.out:
            raise SettingsError("set the parameters `bag` and `out`")
        names = self.topics, self.copy_unchecked, self.leave_out
        limit = math.inf if self.max_requests < 0 else self.max_requests
        return InpaintJob(
            source=Path(self.bag).expanduser(),
            out=Path(self.out).expanduser(),
            objects=[self.object] if self.object else [],
            board=optional_path(self.board),
            wishes=Wishes(*(text.replace(",", " ").split() for text in names)),
            calibration=optional_path(self.calibration),
            sources=self.as_sources(),
            mesh=optional_path(self.mesh),
            units=self.units or None,
            backend=self.backend,
            gemini=GeminiOptions(self.gemini_model, self.concurrency, limit),
            dry_run=self.dry_run,
            overwrite=self.overwrite,
        )


def _run() -> None:
    with destroying(Node(NAME, start_parameter_services=False)) as node:
        job = declare_parameters(node, InpaintParameters).as_job()
        node.get_logger().info(describe(job, run_inpaint(job)))


def main() -> None:
    run_node(NAME, _run, InpaintParameters, interrupted_status=INTERRUPTED)


if __name__ == "__main__":
    main()
