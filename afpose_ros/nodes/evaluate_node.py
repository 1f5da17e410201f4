"""`evaluate_node`: does what `afpose evaluate` does, or scores a live topic until Ctrl-C."""

from contextlib import suppress
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from afpose_core.evaluation.reports.writing import summary_table
from afpose_core.files.outputs import check_output
from afpose_ros.jobs.evaluate import EvaluateJob, finish, run_evaluate
from afpose_ros.nodes.live_scoring import LiveScoring
from afpose_ros.nodes.process.parameters import declare_parameters
from afpose_ros.nodes.process.running import INTERRUPTED, destroying, run_node
from afpose_ros.nodes.process.stopping import spin_until_stopped
from afpose_ros.parameters.jobs import EvaluateParameters

NAME = "afpose_evaluate"


def _score_live(node: Any, job: EvaluateJob) -> dict[str, Any]:
    if job.out is not None:
        check_output(job.out, overwrite=job.overwrite, inputs=job.inputs)
    scoring = LiveScoring(node, job)
    node.create_timer(0.1, scoring.refresh, clock=Clock(clock_type=ClockType.STEADY_TIME))
    with suppress(KeyboardInterrupt):
        node.get_logger().info(
            f"Scoring {job.sources.estimate_topic}. Press Ctrl-C for the results"
        )
        spin_until_stopped(node)
    return finish(job, scoring.evaluation())


def _run() -> None:
    with destroying(Node(NAME)) as node:
        job = EvaluateJob.from_parameters(declare_parameters(node, EvaluateParameters))
        summary = run_evaluate(job) if job.data else _score_live(node, job)
        node.get_logger().info(f"\n{summary_table(summary)}")


def main() -> None:
    run_node(NAME, _run, EvaluateParameters, interrupted_status=INTERRUPTED)


if __name__ == "__main__":
    main()
