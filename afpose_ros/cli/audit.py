"""`afpose audit`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.datasets import Dataset
from afpose_core.evaluation.audit.run import audit_model, write_audit
from afpose_core.evaluation.datasets.naming import dataset_for_model
from afpose_core.extras import require_extra
from afpose_core.files.outputs import staged_output
from afpose_core.markers.boards.board_file import read_board
from afpose_core.models.storage import SavedModel
from afpose_ros.bags.extraction import extract_dataset
from afpose_ros.bags.paths import is_bag
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.recording import Recording
from afpose_ros.cli import bag_options, options
from afpose_ros.jobs.evaluate import EvaluateJob, scored_object

# A bag is thinned to about this many frames, of which the audit takes its own.
BAG_FRAMES = 400


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("data", type=Path, metavar="DATASET_OR_BAG", help="with true poses")
    options.add_objects(parser)
    parser.add_argument("--split", default="test", help="default: %(default)s")
    options.add_out(parser, "DIR", "audit.html and audit.json go here")
    parser.add_argument("--board", type=Path, metavar="FILE", help="default: found from the labels")
    parser.add_argument(
        "--frames", type=options.number(int, 1), default=100, help="default: %(default)s"
    )
    options.add_json(parser)
    bag_options.add_sources(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    require_extra("saliency", "the audit")
    model = SavedModel.load(arguments.model)
    board = read_board(arguments.board) if arguments.board else None
    with staged_output(arguments.out, overwrite=arguments.overwrite) as staged:
        if is_bag(arguments.data):
            dataset = _from_bag(
                arguments,
                model,
                staged.parent / f"{staged.name}.frames" / arguments.data.resolve().name,
            )
        else:
            dataset = dataset_for_model(
                arguments.data, model.manifest, split=arguments.split, objects=arguments.objects
            )
        name = next(iter(dataset.objects.values())).name
        estimator = options.estimator(arguments, name)
        audit = audit_model(estimator, dataset, board=board, frames=arguments.frames)
        write_audit(staged, audit)
    if arguments.json:
        options.print_json(audit.findings)
    else:
        print(f"Verdict: {audit.findings['verdict']}", *audit.findings["reasons"], sep="\n  ")
        print(f"Open {arguments.out / 'audit.html'}")


def _from_bag(arguments: Namespace, model: SavedModel, folder: Path) -> Dataset:
    job = EvaluateJob(
        [arguments.data],
        model.folder,
        arguments.objects,
        mesh=arguments.mesh,
        units=arguments.units,
    )
    known = scored_object(job)
    with open_bag(arguments.data) as bag:
        recording = Recording(bag, bag_options.sources(arguments), known.name, known.mesh.centre)
        every = max(1, recording.playback.total // max(BAG_FRAMES, arguments.frames))
        extract_dataset(recording, known, folder, every=every, test_share=1)
    return dataset_for_model(folder, model.manifest, split="test")
