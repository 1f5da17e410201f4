"""Files that tell what a live afpose is using from what a killed one left behind."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

SIGNATURE = b"afpose holds a lock on this file while it runs, and clears up after it if not.\n"


@contextmanager
def claim(path: Path) -> Iterator[BinaryIO]:
    """Create a file, and hold its lock, which ends with the process. Notes may be added to it."""
    with path.open("xb", buffering=0) as file:
        # Where there are no locks the file stays unsigned, and is never taken for abandoned.
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(SIGNATURE)
        yield file


@contextmanager
def unused(path: Path) -> Iterator[BinaryIO | None]:
    """Hold a file's lock and yield the file, or yield `None` if it is missing or in use."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("r+b"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            yield None
        else:
            yield file


@contextmanager
def abandoned(path: Path) -> Iterator[bytes | None]:
    """Yield the notes in a claim whose process is gone, and `None` for any other file."""
    with unused(path) as file:
        yield file.read() if file and file.read(len(SIGNATURE)) == SIGNATURE else None
