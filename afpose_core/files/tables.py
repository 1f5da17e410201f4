"""Tables, as CSV and as text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table that reads well in a terminal too."""
    cells = [[_plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(map(str.ljust, row, widths)) for row in cells)
    return "".join(f"| {line} |\n" for line in lines)


def _plain(cell: object) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(cell))
    return text.translate({ord(mark): f"\\{mark}" for mark in "\\|<>[]`*"})


def figure_text(value: float | None, digits: int) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"
