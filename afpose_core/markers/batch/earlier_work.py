"""Unfinished work that afpose 0.1 or 0.2 left behind.

Its frames passed weaker checks than today's, so they are cleaned again. That costs nothing as long
as Gemini's replies are still in the user's cache.
"""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from afpose_core.errors import ImageError, OutputError
from afpose_core.files.cache import cache_folder
from afpose_core.files.documents import reading
from afpose_core.files.outputs import RECORD
from afpose_core.markers.batch.tasks import FrameTask
from afpose_core.markers.removal.cleaning import Inpainter

LEDGER = "ledger.sqlite"


def check_replies_are_cached(
    folder: Path, tasks: Iterable[FrameTask], inpainter: Inpainter
) -> None:
    """Refuse to discard a work folder that holds the only copy of frames that were paid for."""
    paid = _paid_frames(folder)
    for task in tasks if paid and inpainter.max_requests is not None else ():
        with suppress(ImageError):
            if task.key in paid and not inpainter.needs_request(task.load().image):
                paid.remove(task.key)
    if paid:
        raise OutputError(
            f"{folder} holds {len(paid)} frames that an earlier afpose got from Gemini, and this "
            f"command finds no reply for them in {cache_folder()}. Repeat the earlier command with "
            "the cache that it used (XDG_CACHE_HOME), or delete that work folder to start again"
        )


def _paid_frames(folder: Path) -> set[str]:
    with reading(str(folder / RECORD)):
        if json.loads((folder / RECORD).read_bytes())["backend"] != "gemini":
            return set()
    try:
        with closing(sqlite3.connect(folder / LEDGER)) as ledger:
            rows = ledger.execute("SELECT key FROM frames WHERE attempts > 0 AND failure = ''")
            return {key for (key,) in rows}
    except sqlite3.DatabaseError as error:
        raise OutputError(
            f"cannot read {folder / LEDGER} ({error}): delete {folder} to start again"
        ) from error
