"""A printed board's description in YAML, in millimetres."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from afpose_core.errors import BoardError
from afpose_core.files.documents import Record, reading
from afpose_core.markers.boards.printed import Kind, PrintedBoard
from afpose_core.markers.detection.codes import DICTIONARIES, dictionary

MIN_MARKER_MM = 2.0
Count = Annotated[int, Field(ge=1, le=100)]


class PrintedRecord(Record):
    format_version: Literal[1, "1"] = 1
    kind: Kind
    dictionary: str
    columns: Count
    rows: Count
    marker_mm: PositiveFloat
    square_mm: PositiveFloat | None = None
    gap_mm: PositiveFloat | None = None
    first_id: NonNegativeInt = 0
    legacy: bool = False

    @field_validator("kind", mode="before")
    @classmethod
    def _in_any_case(cls, kind: object) -> str:
        return str(kind).strip().lower()

    @field_validator("dictionary")
    @classmethod
    def _known_to_opencv(cls, text: str) -> str:
        name = text.strip().upper().removeprefix("DICT_")
        name = name.replace("TAG", "APRILTAG_") if name.startswith("TAG") else name
        if name not in DICTIONARIES:
            raise ValueError(f"{text!r} is not one of {', '.join(DICTIONARIES)}")
        return name


def parse_printed(document: dict[Any, Any], path: Path) -> PrintedBoard:
    with reading(path):
        record = PrintedRecord.model_validate(document)
    if record.marker_mm < MIN_MARKER_MM:
        raise BoardError(f"{path}: marker_mm is {record.marker_mm:g}: use millimetres")
    board = PrintedBoard(
        *(record.kind, record.dictionary, record.columns, record.rows),
        marker_side=record.marker_mm / 1000,
        pitch=_pitch_mm(record, path) / 1000,
        first_id=record.first_id,
        legacy=record.legacy,
    )
    count, available = len(board.markers), len(dictionary(board.dictionary).bytesList)
    if count < 2:
        raise BoardError(f"{path}: a board has at least two markers. A single one needs no file")
    if board.first_id + count > available:
        raise BoardError(
            f"{path}: {count} markers from id {board.first_id} do not fit in "
            f"{board.dictionary}, which has {available}"
        )
    return board


def _pitch_mm(record: PrintedRecord, path: Path) -> float:
    if record.kind == "charuco":
        if record.square_mm is None or record.gap_mm is not None:
            raise BoardError(f"{path}: a charuco board has square_mm, and no gap_mm")
        if record.square_mm <= record.marker_mm:
            raise BoardError(f"{path}: square_mm must be more than marker_mm, which it holds")
        return record.square_mm
    if record.gap_mm is None or record.square_mm is not None or record.legacy:
        raise BoardError(f"{path}: a {record.kind} has gap_mm, and neither square_mm nor legacy")
    if record.gap_mm < 0.02 * record.marker_mm:
        raise BoardError(f"{path}: gap_mm is {record.gap_mm:g}: use millimetres, not a ratio")
    return record.marker_mm + record.gap_mm
