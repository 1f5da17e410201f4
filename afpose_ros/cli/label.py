"""`afpose label`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.errors import BoardError, SettingsError
from afpose_core.markers.boards.board_file import read_any_board
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_ros.cli import bag_options, options
from afpose_ros.jobs.label import LabelJob, run_label
from afpose_ros.parameters.groups import FixedFrameParameters


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("bag", type=Path, metavar="BAG")
    options.add_out(parser, "DATASET", "a BOP dataset; run the same command again to resume")
    parser.add_argument("--object", help="the object to label, in a model of several")
    options.add_mesh(parser)
    options.add_frame_choice(parser)
    options.add_json(parser)
    motion = parser.add_mutually_exclusive_group()
    FixedFrameParameters.add_options(motion, "fixed_frame")
    motion.add_argument(
        "--board", type=Path, metavar="FILE", help="a printed board that lies still"
    )
    parser.add_argument("--keep-markers", action="store_true", help="do not erase the board")
    group = bag_options.add_camera_topics(parser)
    options.add_camera(group)
    options.add_rectified(group)
    bag_options.add_depth(group)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    board = read_any_board(arguments.board) if arguments.board else None
    if board is not None and not isinstance(board, PrintedBoard):
        raise BoardError(
            f"{arguments.board} lists markers without their ids: describe the printed board, by "
            "its kind, dictionary, counts and sizes"
        )
    if arguments.keep_markers and board is None:
        raise SettingsError("--keep-markers goes with --board")
    job = LabelJob(
        bag=arguments.bag,
        out=arguments.out,
        name=arguments.object,
        sources=bag_options.sources(arguments),
        board=board,
        erase=not arguments.keep_markers,
        every=arguments.every,
        test_share=arguments.test_share,
        contours=arguments.contours,
        overwrite=arguments.overwrite,
    )
    counts = run_label(job, options.estimator(arguments))
    if arguments.json:
        options.print_json(counts)
        return
    print("\n".join(f"{name.replace('_', ' ')}: {count}" for name, count in counts.items()))
    print(f"Wrote {arguments.out}. Check the outlines in {arguments.out / 'contact_sheet.png'}")
