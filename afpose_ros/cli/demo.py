"""`afpose demo`."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

from afpose_core.errors import MissingExtraError
from afpose_core.evaluation.reports.writing import summary_table
from afpose_core.extras import require_extra
from afpose_core.files.outputs import staged_output
from afpose_ros.cli import options
from afpose_ros.demo.run import has_ros, run_demo


def add_arguments(parser: ArgumentParser) -> None:
    options.add_out(parser, "FILE.gif", "the animation (default: afpose_demo.gif)", required=False)
    parser.add_argument("--frames", type=options.number(int, 1, 1000), default=60)
    options.add_json(parser)


def run(arguments: Namespace) -> None:
    names = (Path(f"afpose_demo{f'_{n}' * (n > 1)}.gif") for n in count(1))
    out = arguments.out or next(path for path in names if arguments.overwrite or not path.exists())
    message = "Streaming rendered frames over DDS to the pose node."
    if not has_ros():
        message = (
            "ROS 2 was not found, so the node is left out. For it, install afpose's `ros` extra."
        )
    print(message, file=sys.stderr)
    try:
        require_extra("saliency", "Showing where the network looked")
    except MissingExtraError as error:
        print(error, file=sys.stderr)
    with staged_output(out, overwrite=arguments.overwrite) as staged:
        summary = run_demo(staged, frames=arguments.frames, over_dds=has_ros())
    if arguments.json:
        options.print_json(summary)
    else:
        print(
            f"Errors against the true poses, on synthetic frames:\n\n"
            f"{summary_table(summary)}\nWrote {out}"
        )
