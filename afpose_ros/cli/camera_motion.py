"""Options that say how a recording's camera moved."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from afpose_core.errors import BoardError, SettingsError
from afpose_core.markers.boards.board_file import read_any_board
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_ros.parameters.groups import FixedFrameParameters


def add_options(parser: ArgumentParser) -> None:
    motion = parser.add_mutually_exclusive_group()
    FixedFrameParameters.add_options(
        motion, "fixed_frame", help="a TF frame in which the object stands still"
    )
    motion.add_argument(
        "--board", type=Path, metavar="FILE", help="a printed board that lies still"
    )


def add_keep_markers(parser: Any) -> None:
    parser.add_argument("--keep-markers", action="store_true", help="do not erase the board")


def board(arguments: Namespace) -> PrintedBoard | None:
    if vars(arguments).get("keep_markers") and not arguments.board:
        raise SettingsError("--keep-markers goes with --board")
    found = read_any_board(arguments.board) if arguments.board else None
    if found is not None and not isinstance(found, PrintedBoard):
        raise BoardError(
            f"{arguments.board} lists markers without their ids: describe the printed board, by "
            "its kind, dictionary, counts and sizes"
        )
    return found
