"""`inpaint_node`: does what `afpose inpaint` does, and exits."""

from rclpy.node import Node

from afpose_ros.jobs.inpaint import InpaintJob, describe, run_inpaint
from afpose_ros.nodes.process.parameters import declare_parameters
from afpose_ros.nodes.process.running import INTERRUPTED, destroying, run_node
from afpose_ros.parameters.jobs import InpaintParameters

NAME = "afpose_inpaint"


def _run() -> None:
    with destroying(Node(NAME, start_parameter_services=False)) as node:
        job = InpaintJob.from_parameters(declare_parameters(node, InpaintParameters))
        node.get_logger().info(describe(job, run_inpaint(job)))


def main() -> None:
    run_node(NAME, _run, InpaintParameters, interrupted_status=INTERRUPTED)


if __name__ == "__main__":
    main()
