"""`afpose demo`."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from typing import Any

from afpose_core.errors import MissingExtraError
from afpose_core.evaluation.reports.writing import summary_table
from afpose_core.extras import require_extra
from afpose_core.files.outputs import staged_output
from afpose_ros.cli import options
from afpose_ros.demo.bin_picking import run_bin_demo
from afpose_ros.demo.run import has_ros, run_demo


def add_arguments(parser: ArgumentParser) -> None:
    options.add_out(parser, "FILE.gif", "the animation (default: afpose_demo.gif)", required=False)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--frames", type=options.number(int, 1, 1000), default=60)
    kind.add_argument("--bin", action="store_true", help="empty a bin of parts, by ~/locate")
    options.add_json(parser)


def run(arguments: Namespace) -> None:
    names = (Path(f"afpose_demo{f'_{n}' * (n > 1)}.gif") for n in count(1))
    out = arguments.out or next(path for path in names if arguments.overwrite or not path.exists())
    message = "Sending rendered frames over DDS to the pose node."
    if not has_ros():
        message = (
            "ROS 2 was not found, so the node is left out. For it, install afpose's `ros` extra."
        )
    print(message, file=sys.stderr)
    with staged_output(out, overwrite=arguments.overwrite) as staged:
        summary, text = _bin(staged) if arguments.bin else _stream(staged, arguments.frames)
    if arguments.json:
        options.print_json(summary)
    else:
        print(f"{text}\nWrote {out}")


def _stream(animation: Path, frames: int) -> tuple[dict[str, Any], str]:
    try:
        require_extra("saliency", "Showing where the network looked")
    except MissingExtraError as error:
        print(error, file=sys.stderr)
    summary = run_demo(animation, frames=frames, over_dds=has_ros())
    heading = "Errors against the true poses, on synthetic frames:"
    return summary, f"{heading}\n\n{summary_table(summary)}"


def _bin(animation: Path) -> tuple[dict[str, Any], str]:
    summary = run_bin_demo(animation, over_dds=has_ros())
    return summary, (
        "Picked {picked} of {parts} parts from a rendered bin, with {wrong_poses} wrong poses.\n"
        "Those picked were off by at most {max_translation_mm:.1f} mm and {max_rotation_deg:.1f}°. "
        "An answer took {median_seconds:.1f} s in the median."
    ).format_map(summary)
