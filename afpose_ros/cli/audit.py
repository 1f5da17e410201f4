"""`afpose audit`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.evaluation.audit import audit_model
from afpose_core.evaluation.audit_page import write_audit
from afpose_core.evaluation.evaluate import dataset_for_model
from afpose_core.files.outputs import staged_output
from afpose_core.markers.board_file import read_board
from afpose_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_dataset(parser)
    options.add_out(parser, "DIR", "audit.html and audit.json go here")
    parser.add_argument("--board", type=Path, metavar="FILE", help="default: found from the labels")
    parser.add_argument(
        "--frames", type=options.number(int, 1), default=100, help="default: %(default)s"
    )
    options.add_json(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    estimator, root = options.estimator(arguments), arguments.dataset
    dataset = dataset_for_model(
        root, estimator.model.manifest, split=arguments.split, objects=arguments.objects
    )
    board = read_board(arguments.board) if arguments.board else None
    inputs = [arguments.model, root, *filter(None, [arguments.board])]
    with staged_output(arguments.out, overwrite=arguments.overwrite, inputs=inputs) as staged:
        audit = audit_model(estimator, dataset, board=board, frames=arguments.frames)
        write_audit(staged, audit)
    if arguments.json:
        options.print_json(audit.findings)
    else:
        print(f"Verdict: {audit.findings['verdict']}", *audit.findings["reasons"], sep="\n  ")
        print(f"Open {arguments.out / 'audit.html'}")
