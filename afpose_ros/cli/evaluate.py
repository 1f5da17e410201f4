"""`afpose evaluate`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from itertools import chain
from pathlib import Path

from afpose_core.evaluation.gates.baselines import Baseline
from afpose_core.evaluation.gates.requirements import Requirement
from afpose_core.evaluation.reports.writing import summary_table
from afpose_ros.bags.reading import is_bag
from afpose_ros.cli import bag_options, options
from afpose_ros.jobs.evaluate import EvaluateJob, run_evaluate

GATE_FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        type=Path,
        nargs="+",
        metavar="MODEL DATASET_OR_BAG",
        help="a model, which --estimate-topic does not need, then a dataset or any number of bags",
    )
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
    group = parser.add_argument_group("streams and truths")
    group.add_argument("--track", action="store_true", help="track, as the node does")
    group.add_argument("--fixed-frame", metavar="FRAME", help="track, and fuse in this TF frame")
    group.add_argument(
        "--no-truth", dest="use_truth", action="store_false", help="report steadiness alone"
    )
    group.add_argument(
        "--complete-truth",
        action=BooleanOptionalAction,
        help="whether every instance in view has a true pose (default: it has)",
    )
    group.add_argument("--targets", type=Path, metavar="FILE", help="BOP's list of what to find")
    group = parser.add_argument_group("the gate", "A gate that fails gives exit status 1.")
    group.add_argument("--require", action="append", default=[], metavar="'add>=0.9'")
    group.add_argument("--baseline", type=Path, metavar="summary.json", help="fail on a drop")
    options.add_cluster(parser, "bags")
    options.add_runtime(parser)


def run(arguments: Namespace) -> int:
    first, *rest = arguments.paths
    has_model = bool(rest) and not (arguments.estimate_topic and is_bag(first))
    job = EvaluateJob(
        data=rest if has_model else arguments.paths,
        model=first if has_model else None,
        track=arguments.track,
        use_truth=arguments.use_truth,
        targets=arguments.targets,
        requirements=[Requirement.from_text(text) for text in arguments.require],
        baseline=Baseline.from_file(arguments.baseline) if arguments.baseline else None,
        scheduler=arguments.scheduler,
        workers=arguments.workers,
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
    failures = summary.get("gate", {}).get("failures", [])
    for failure in failures:
        print(f"afpose: the gate failed: {failure}", file=sys.stderr)
    return GATE_FAILED if failures else 0
