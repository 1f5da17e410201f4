"""Folders to write in, for a user who has no writable home, as in many containers."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

SHARED_FOLDERS = ("/tmp", "/dev/shm")


def is_writable(folder: Path) -> bool:
    """Create a folder if need be, and tell whether a file can be created in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def private_folder(name: str) -> Path | None:
    """Return a temporary folder that only this user can write to, the same one at every start."""
    for parent in filter(None, (os.environ.get("TMPDIR"), *SHARED_FOLDERS)):
        with suppress(OSError):
            (folder := Path(parent) / f"afpose-{os.getuid()}").mkdir(0o700, exist_ok=True)
            # Compiled code is loaded from here, so a folder that another user made will not do.
            found = folder.lstat()
            is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid()
            if is_ours and not found.st_mode & 0o077 and is_writable(folder / name):
                return folder / name
    return None
