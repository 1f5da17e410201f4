"""`afpose evaluate`."""

from argparse import ArgumentParser, Namespace
from itertools import chain
from pathlib import Path

from afpose_core.evaluation.reports import summary_table
from afpose_ros.cli import bag_options, options
from afpose_ros.jobs.evaluate import EvaluateJob, run_evaluate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, nargs="?", metavar="MODEL", help="optional with --estimate-topic"
    )
    parser.add_argument("data", type=Path, metavar="DATASET_OR_BAG")
    options.add_objects(parser)
    parser.add_argument("--split", default="test", help="default: %(default)s")
    options.add_json(parser)
    options.add_out(parser, "DIR", "write tables, BOP results and the worst frames", required=False)
    parser.add_argument(
        "--estimate-topic", metavar="TOPIC", help="score the bag's poses on this topic"
    )
    options.add_symmetry(parser, "the model's, or none")
    parser.add_argument(
        "--no-mesh", dest="use_mesh", action="store_false", help="run the model without a mesh"
    )
    bag_options.add_depth(parser, by_default=False)
    bag_options.add_sources(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    job = EvaluateJob(
        data=arguments.data,
        model=arguments.model,
        objects=arguments.objects,
        split=arguments.split,
        mesh=arguments.mesh,
        units=arguments.units,
        symmetry=list(chain(*arguments.symmetry)),
        sources=bag_options.sources(arguments),
        runtime=options.runtime(arguments),
        min_score=arguments.min_score,
        use_mesh=arguments.use_mesh,
        contours=arguments.contours,
        out=arguments.out,
        overwrite=arguments.overwrite,
    )
    summary = run_evaluate(job)
    if arguments.json:
        options.print_json(summary)
    else:
        print(summary_table(summary), end="")
