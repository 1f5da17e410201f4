"""Clearing the shared memory that Fast DDS leaves behind when one of our processes is killed.

Nothing in a segment says whose it is, so each process keeps a list of its own beside them. Fast DDS
locks `NAME_el` or `NAME_sl` for as long as it uses the segment or port `NAME`.
"""

import atexit
import os
import re
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from afpose_core.files.claims import abandoned, claim, unused

FOLDER = Path("/dev/shm")
LOCK_NAME = re.compile(r"(fast(?:rtps|dds)_\w+)_[es]l")
FIRST_POLL_SECONDS, LATER_POLL_SECONDS = 0.02, 1.0


@cache
def track_shared_memory() -> None:
    """Clear up after killed processes, and list this one's segments as they appear."""
    clear_shared_memory(FOLDER)
    path, stack = FOLDER / f"afpose_{uuid4().hex}", ExitStack()
    with suppress(OSError):
        listing = stack.enter_context(claim(path))
        atexit.register(_finish, path, stack)
        # The segments are made with the first node, deep inside code that then loads a model.
        threading.Thread(target=_keep_list, args=(listing,), daemon=True).start()


def clear_shared_memory(folder: Path) -> None:
    """Remove what dead processes listed, unless another program has taken it over since."""
    for path in folder.glob("afpose_*"):
        with suppress(OSError), abandoned(path) as notes:
            if notes is not None:
                for line in notes.decode(errors="replace").splitlines():
                    _remove(folder, line)
                path.unlink()


def _remove(folder: Path, line: str) -> None:
    if match := LOCK_NAME.fullmatch(line.partition(" ")[0]):
        lock, name = folder / match[0], match[1]
        with unused(lock) as file:
            if file and _identity(lock) == line:
                for path in (folder / name, folder / f"sem.{name}_mutex", lock):
                    path.unlink(missing_ok=True)


def _identity(lock: Path) -> str:
    """Ports have the same names in every program, so a name alone does not identify one."""
    status = lock.stat()
    return f"{lock.name} {status.st_ino} {status.st_mtime_ns}"


def _held_locks() -> set[str]:
    held = set()
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            path = Path("/proc/self/fd", descriptor).readlink()
            if path.parent == FOLDER and LOCK_NAME.fullmatch(path.name):
                held.add(_identity(path))
    return held


def _keep_list(listing: BinaryIO) -> None:
    listed: set[str] = set()
    # Poll often until the first node is up, but not for ever: the middleware may be another.
    hurry_until = time.monotonic() + 30
    with suppress(OSError, ValueError):
        while True:
            if new := _held_locks() - listed:
                listing.write("".join(f"{line}\n" for line in new).encode())
                listed |= new
                hurry_until = time.monotonic() + LATER_POLL_SECONDS
            time.sleep(FIRST_POLL_SECONDS if time.monotonic() < hurry_until else LATER_POLL_SECONDS)


def _finish(path: Path, stack: ExitStack) -> None:
    """Keep the list only if Fast DDS has not cleared up."""
    with stack, suppress(OSError):
        if not _held_locks():
            path.unlink()
