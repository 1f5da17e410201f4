"""The hidden folders beside an output: `.NAME.new-*` while it is written, `.NAME.old-*` while it
replaces another."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from afpose_core.errors import OutputError
from afpose_core.files.claims import abandoned, claim
from afpose_core.files.inputs import check_spares_inputs

CLAIM = ".afpose-claim"
# An old output waits in KEPT until the new one has its name, and only then may it be deleted.
KEPT, SUPERSEDED = ".afpose-kept", ".afpose-superseded"

logger = logging.getLogger(__name__)


@contextmanager
def scratch_folder(path: Path, kind: Literal["new", "old"]) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f".{path.name}.{kind}-", dir=path.parent))
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    with claim(folder / CLAIM):
        try:
            yield folder
        finally:
            _clear(folder)


def swap(finished: Path, path: Path) -> None:
    """Give `finished` the place of `path`. Wherever this is cut short, one of the two survives."""
    with scratch_folder(path, "old") as folder:
        (folder / KEPT).mkdir()
        path.rename(folder / KEPT / path.name)
        finished.rename(path)
        (folder / KEPT).rename(folder / SUPERSEDED)


def clear_leftovers(parent: Path) -> None:
    """Remove the scratch folders that killed runs left in a folder."""
    for folder in (*parent.glob(".*.new-*"), *parent.glob(".*.old-*")):
        with suppress(OSError, OutputError), abandoned(folder / CLAIM) as notes:
            if notes is not None and not folder.is_symlink():
                check_spares_inputs(folder, ours=True)
                _clear(folder)


def _clear(folder: Path) -> None:
    """Delete a scratch folder, after putting back an old output that nothing has replaced."""
    for old in (folder / KEPT).glob("*"):
        home = folder.parent / old.name
        if home.exists() or home.is_symlink():
            logger.warning("An earlier %s is kept in %s: delete it if you can", home, folder)
            return
        old.rename(home)
    # The claim goes last, so that a kill from here on leaves a folder that is still known as ours.
    with suppress(OSError):
        for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == CLAIM):
            remove(entry)
        folder.rmdir()


def remove(path: Path) -> None:
    """Delete a file or a folder. A link is never followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
