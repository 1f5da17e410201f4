"""`afpose evaluate`."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from afpose_core.evaluation.gates.baselines import Baseline
from afpose_core.evaluation.gates.requirements import Requirement
from afpose_core.evaluation.reports.writing import summary_table
from afpose_ros.bags.paths import is_bag
from afpose_ros.cli import bag_options, options
from afpose_ros.jobs.evaluate import EvaluateJob, run_evaluate
from afpose_ros.parameters.jobs import EvaluateParameters

GATE_FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        type=Path,
        nargs="+",
        metavar="MODEL DATASET_OR_BAG",
        help="a model, which --estimate-topic does not need, then a dataset or any number of bags",
    )
    EvaluateParameters.add_options(parser, "object", "split")
    options.add_json(parser)
    options.add_out(parser, "DIR", "write tables, BOP results and the worst frames", required=False)
    EvaluateParameters.add_options(
        parser, "estimate_topic", "symmetry", "use_mesh", "depth", "depth_topic"
    )
    bag_options.add_sources(parser)
    group = parser.add_argument_group("streams and truths")
    EvaluateParameters.add_options(
        group, "track", "fixed_frame", "use_truth", "complete_truth", "targets"
    )
    group = parser.add_argument_group("the gate", "A gate that fails gives exit status 1.")
    group.add_argument("--require", action="append", default=[], metavar="'add>=0.9'")
    group.add_argument("--baseline", type=Path, metavar="summary.json", help="fail on a drop")
    options.add_cluster(parser, "bags")
    options.add_runtime(parser)


def run(arguments: Namespace) -> int:
    first, *rest = arguments.paths
    has_model = bool(rest) and not (arguments.estimate_topic and is_bag(first))
    job = replace(
        EvaluateJob.from_parameters(EvaluateParameters.from_arguments(arguments)),
        data=rest if has_model else arguments.paths,
        model=first if has_model else None,
        requirements=[Requirement.from_text(text) for text in arguments.require],
        baseline=Baseline.from_file(arguments.baseline) if arguments.baseline else None,
        scheduler=arguments.scheduler,
        workers=arguments.workers,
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
