"""Board files: YAML, in millimetres."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import Field, PositiveFloat

from afpose_core.errors import BoardError
from afpose_core.files.documents import Record, read_yaml, reading
from afpose_core.files.fingerprints import fingerprint
from afpose_core.geometry import Pose
from afpose_core.geometry.board import Board, mean_side
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.boards.printed_file import MIN_MARKER_MM, parse_printed

FORMAT_VERSION = 1
MAX_MARKERS = 2000
HEADER = """\
# A marker board in an object's frame. The board lies in its own z = 0 plane, centred on its origin.
# Each marker is the four corners of its black square, in order around it, in the board's frame.
"""

Point = tuple[float, float]


class BoardRecord(Record):
    centre_mm: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)
    size_mm: tuple[PositiveFloat, PositiveFloat]
    markers_mm: Annotated[
        list[tuple[Point, Point, Point, Point]], Field(min_length=1, max_length=MAX_MARKERS)
    ]


def read_any_board(path: Path) -> Board | PrintedBoard:
    """Read a board in an object's frame, or the description of a printed one."""
    document = read_yaml(path)
    if document.keys() & {"kind", "dictionary"}:
        return parse_printed(document, path)
    return _parse_board(document, path)


def read_board(path: Path) -> Board:
    if isinstance(board := read_any_board(path), PrintedBoard):
        raise BoardError(
            f"{path} describes a printed board, and not where it lies in the object's frame: "
            "leave it out, or make that file with `afpose board`"
        )
    return board


def _parse_board(document: dict[Any, Any], path: Path) -> Board:
    with reading(path):
        if str(version := document.pop("format_version")) != str(FORMAT_VERSION):
            raise BoardError(
                f"{path} has format_version {version}, and this afpose reads board files of "
                f"version {FORMAT_VERSION}"
            )
        record = BoardRecord.model_validate(document)
        pose = Pose.from_quaternion_xyzw(record.quaternion_xyzw, np.divide(record.centre_mm, 1000))
    markers, size = np.array(record.markers_mm), np.array(record.size_mm)
    for number, corners in enumerate(markers, start=1):
        sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
        if mean_side(corners) < MIN_MARKER_MM:
            raise BoardError(
                f"{path}: marker {number} is {sides.mean():.3g} across: use millimetres"
            )
        if sides.max() > 1.25 * sides.min():
            raise BoardError(f"{path}: the corners of marker {number} do not go around a square")
        if (np.abs(corners) > 0.51 * size).any():
            raise BoardError(f"{path}: marker {number} lies outside size_mm, centred on the origin")
    return Board(pose, size / 1000, markers / 1000)


def board_fingerprint(board: Board | PrintedBoard | None) -> str:
    if isinstance(board, Board):
        return fingerprint(board.object_from_board.as_matrix(), board.size, board.markers)
    return fingerprint(board)


def write_board(path: Path, board: Board) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "centre_mm": (board.object_from_board.translation * 1000).round(2).tolist(),
        "quaternion_xyzw": board.object_from_board.as_quaternion_xyzw().round(6).tolist(),
        "size_mm": (board.size * 1000).round(2).tolist(),
        "markers_mm": (board.markers * 1000).round(2).tolist(),
    }
    path.write_text(HEADER + yaml.safe_dump(document, default_flow_style=None, sort_keys=False))
