"""The nodes' entry points. Every install has them, even one with no ROS."""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from afpose_ros.cli.main import USER_ERROR


def _start(node: str) -> None:
    if find_spec("rclpy") is None:
        advice = "source its setup.bash, or if you have none, run pip install 'afpose_ros[ros]'"
        print(f"{node}: error: a node needs ROS 2: {advice}", file=sys.stderr)
        sys.exit(USER_ERROR)
    import_module(f"afpose_ros.nodes.{node}").main()


pose_node = partial(_start, "pose_node")
inpaint_node = partial(_start, "inpaint_node")
evaluate_node = partial(_start, "evaluate_node")
