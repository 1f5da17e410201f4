"""`evaluate_node`: does what `afpose evaluate` does, or scores a live topic until Ctrl-C."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from afpose_core.evaluation.reports.writing import summary_table
from afpose_core.files.outputs import check_output
from afpose_ros.jobs.evaluate import EvaluateJob, finish, run_evaluate
from afpose_ros.nodes.live_scoring import LiveScoring
from afpose_ros.nodes.parameters import declare_parameters, parameter
from afpose_ros.nodes.recording_parameters import RecordingParameters, optional_path
from afpose_ros.nodes.running import INTERRUPTED, destroying, run_node

NAME = "afpose_evaluate"


class EvaluateParameters(RecordingParameters):
    model: str = parameter("", "The model's folder")
    split: str = parameter("test", "A dataset's split")
    estimate_topic: str = parameter("", "Score this PoseStamped topic instead of running the model")
    depth: bool = parameter(False, "Use the depth images too")
    depth_topic: str = parameter("", "A bag's depth images; empty to find them by type")
    track: bool = parameter(False, "Track through the frames, as the pose node does")
    fixed_frame: str = parameter("", "Track, and fuse in this TF frame")
    symmetry: str = parameter("", "The mesh's symmetries, such as z or x:2,y:2")

    def as_job(self) -> EvaluateJob:
        return EvaluateJob(
            data=[path] if (path := optional_path(self.bag)) else [],
            model=optional_path(self.model),
            objects=[self.object] if self.object else [],
            split=self.split,
            mesh=optional_path(self.mesh),
            units=self.units or None,
            symmetry=self.symmetry.replace(",", " ").split(),
            sources=replace(
                self.as_sources(),
                estimate_topic=self.estimate_topic or None,
                depth=self.depth,
                fixed_frame=self.fixed_frame,
                depth_topic=self.depth_topic or None,
            ),
            track=self.track,
            out=optional_path(self.out),
            overwrite=self.overwrite,
        )


def _score_live(node: Any, job: EvaluateJob) -> dict[str, Any]:
    if job.out is not None:
        check_output(job.out, overwrite=job.overwrite, inputs=job.inputs)
    scoring = LiveScoring(node, job)
    node.create_timer(0.1, scoring.refresh, clock=Clock(clock_type=ClockType.STEADY_TIME))
    with suppress(KeyboardInterrupt):
        node.get_logger().info(
            f"Scoring {job.sources.estimate_topic}. Press Ctrl-C for the results"
        )
        rclpy.spin(node)
    return finish(job, scoring.evaluation())


def _run() -> None:
    with destroying(Node(NAME)) as node:
        job = declare_parameters(node, EvaluateParameters).as_job()
        summary = run_evaluate(job) if job.data else _score_live(node, job)
        node.get_logger().info(f"\n{summary_table(summary)}")


def main() -> None:
    run_node(NAME, _run, EvaluateParameters, interrupted_status=INTERRUPTED)


if __name__ == "__main__":
    main()
