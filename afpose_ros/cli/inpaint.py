"""`afpose inpaint`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_ros.cli import bag_options, options
from afpose_ros.jobs.inpaint import InpaintJob, describe, run_inpaint
from afpose_ros.parameters.groups import BackendParameters
from afpose_ros.parameters.jobs import InpaintParameters


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="DATASET_OR_BAG")
    options.add_out(
        parser, "PATH", "of the same kind as the input; run the same command again to resume"
    )
    InpaintParameters.add_options(
        parser, "object", "board", "topics", "copy_unchecked", "leave_out", "dry_run"
    )
    options.add_json(parser)
    BackendParameters.add_options(parser.add_argument_group("inpainting"))
    bag_options.add_sources(parser)


def run(arguments: Namespace) -> None:
    job = InpaintJob.from_parameters(InpaintParameters.from_arguments(arguments))
    summary = run_inpaint(job)
    if arguments.json:
        options.print_json(summary)
    else:
        print(describe(job, summary))
