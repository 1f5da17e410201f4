"""Telling the user of a resumable job that the disk is full, whichever write found it out."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afpose_core.errors import OutputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
ADVICE = "free some space, and run the same command again to resume"


@contextmanager
def naming_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, OutputError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if not isinstance(cause, OSError) or cause.errno not in NO_ROOM:
            raise
        raise OutputError(f"cannot write in {folder} ({cause.strerror}): {ADVICE}") from cause
