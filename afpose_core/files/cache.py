"""The user's cache folder. Nothing in it is needed, so no fault in it is an error."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

from afpose_core.errors import OutputError
from afpose_core.files.outputs import staged_output

DIGEST_BYTES = 32

logger = logging.getLogger(__name__)


def cache_folder() -> Path:
    # `Path.home` raises for a user without a home, as in some containers.
    default = os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "afpose"


def read_cached(key: str) -> bytes | None:
    """Return what was stored under a key, unless it is missing or damaged."""
    try:
        stored = (cache_folder() / key).read_bytes()
    except OSError:
        return None
    data = stored[DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == stored[:DIGEST_BYTES] else None


def write_cached(key: str, data: bytes) -> None:
    try:
        with staged_output(cache_folder() / key, overwrite=True) as staged:
            staged.write_bytes(hashlib.sha256(data).digest() + data)
    except (OSError, OutputError) as error:
        logger.warning("Going on without the cache: %s", error)


def trim_cached(folder: str, *, max_bytes: int) -> None:
    """Delete the entries of one of the cache's folders that were written longest ago."""
    with suppress(OSError):
        entries = [(x.stat(), x) for x in (cache_folder() / folder).iterdir() if x.is_file()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            if (max_bytes := max_bytes - status.st_size) < 0:
                path.unlink(missing_ok=True)
