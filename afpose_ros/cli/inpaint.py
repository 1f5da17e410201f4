"""`afpose inpaint`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_ros.bags.selection import Wishes
from afpose_ros.cli import backend_options, bag_options, options
from afpose_ros.jobs.inpaint import InpaintJob, describe, run_inpaint


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="DATASET_OR_BAG")
    options.add_out(
        parser, "PATH", "of the same kind as the input; run the same command again to resume"
    )
    options.add_objects(parser)
    parser.add_argument(
        "--board",
        type=Path,
        metavar="FILE",
        help="a printed board's description, or a file from afpose board (default: found)",
    )
    parser.add_argument(
        "--topic",
        type=options.words,
        action="extend",
        default=[],
        help="a bag's topics to clean (default: all)",
    )
    for option, what in (("--copy", "keep as it is"), ("--leave-out", "leave out")):
        parser.add_argument(
            option,
            type=options.words,
            action="extend",
            default=[],
            metavar="NAME",
            help=f"a bag's topic, or a file in its folder, to {what}",
        )
    parser.add_argument("--dry-run", action="store_true", help="only count the frames and requests")
    options.add_json(parser)
    backend_options.add_backend(parser)
    bag_options.add_sources(parser)


def run(arguments: Namespace) -> None:
    job = InpaintJob(
        source=arguments.source,
        out=arguments.out,
        objects=arguments.objects,
        board=arguments.board,
        wishes=Wishes(arguments.topic, arguments.copy, arguments.leave_out),
        calibration=Path(arguments.camera) if arguments.camera else None,
        sources=bag_options.sources(arguments),
        mesh=arguments.mesh,
        units=arguments.units,
        backend=arguments.backend,
        gemini=backend_options.gemini_options(arguments),
        dry_run=arguments.dry_run,
        overwrite=arguments.overwrite,
    )
    summary = run_inpaint(job)
    if arguments.json:
        options.print_json(summary)
    else:
        print(describe(job, summary))
