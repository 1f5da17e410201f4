"""Saying that a bag cannot be read, and how to recover it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from afpose_core.errors import BagError


def damaged(path: Path, detail: str) -> BagError:
    return BagError(
        f"{path} is truncated or damaged ({' '.join(detail.split())[:200]}): repair it with "
        "`mcap recover`, `ros2 bag reindex` or `rosbag reindex`"
    )


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn any failure into a `BagError`. Put only a library's reading of the bag inside.

    The parsers trust the file's lengths, offsets and text, so damage raises almost any exception.
    """
    try:
        yield
    except (MemoryError, OverflowError) as error:
        raise damaged(path, "a record claims to be larger than the memory") from error
    except PermissionError as error:
        raise BagError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        raise damaged(path, str(error) or type(error).__name__) from error


def read_records[RecordT](path: Path, records: Iterable[RecordT]) -> Iterator[RecordT]:
    """Iterate a reader under `naming_damage`, without putting the loop's body under it too."""
    with naming_damage(path):
        yield from records
