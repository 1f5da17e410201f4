"""Outputs that appear whole or not at all, and never destroy anything unasked."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from afpose_core.errors import OutputError
from afpose_core.files.documents import write_json
from afpose_core.files.full_disk import naming_full_disk
from afpose_core.files.inputs import check_spares_inputs
from afpose_core.files.scratch import clear_leftovers, remove, scratch_folder, swap

LOCK, RECORD, NEXT_RECORD = "lock", "job.json", "job.json.next"
# The record's entry for the patterns of what the job writes.
WRITES = "afpose_writes"

logger = logging.getLogger(__name__)


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that would replace an input, the working folder, or anything unasked.

    `inputs` add to those that `guarding_inputs` knows.
    """
    check_spares_inputs(path, inputs)
    if Path.cwd().is_relative_to(path.resolve()):
        raise OutputError(f"writing {path} would replace the working folder: name a new folder")
    if overwrite or not _holds_something(path):
        return
    if _record(folder := _work_folder(path)) is not None:
        raise OutputError(
            f"{path} exists, and {folder} holds unfinished work. To resume that, move {path} "
            "away. --overwrite replaces it, and starts a training again"
        )
    raise OutputError(f"{path} exists: choose another name, or pass --overwrite")


def move_into_place(finished: Path, path: Path, *, overwrite: bool = True) -> None:
    """Rename a finished output, and only then delete what it replaces.

    The checks are made again, since inputs have been read and `path` may have appeared meanwhile.
    """
    check_output(path, overwrite=overwrite)
    if finished.is_file() and path.is_dir() and not path.is_symlink() and any(path.iterdir()):
        raise OutputError(f"{path} is a folder, and the output is one file: name a file in it")
    if path.exists() or path.is_symlink():
        swap(finished, path)
    else:
        finished.rename(path)


@contextmanager
def staged_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path of the same name to create a file or folder at, and move it into place after."""
    clear_leftovers(path.parent)
    check_output(path, overwrite=overwrite, inputs=inputs)
    with scratch_folder(path, "new") as staging:
        yield staging / path.name
        move_into_place(staging / path.name, path, overwrite=overwrite)


@contextmanager
def resumable_work(
    path: Path,
    job: Mapping[str, object],
    *,
    overwrite: bool,
    inputs: Iterable[Path] = (),
    writes: Sequence[str] = ("*",),
    restart: bool = False,
) -> Iterator[Path]:
    """Yield the folder `PATH.partial`, which outlives a failure or a kill and is deleted after.

    What an earlier run left there is kept if it was for the same `job`, unless `restart` is set.
    The caller moves its finished output into place. `writes` are glob patterns for all that it
    creates in the folder: anything else there is the user's, and is never deleted.
    """
    inputs, folder = list(inputs), _work_folder(path)
    clear_leftovers(path.parent)
    check_output(path, overwrite=overwrite, inputs=inputs)
    check_spares_inputs(folder, inputs, ours=True)
    if _record(folder) is None and _holds_something(folder, apart_from=(LOCK, NEXT_RECORD)):
        raise OutputError(
            f"{folder} is not afpose's unfinished work, and {path} is built under that name: move "
            "it away, or choose another name"
        )
    lock = filelock.FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise OutputError(f"another process is writing {path}") from error
    except OSError as error:
        raise OutputError(f"cannot write {folder}: {error.strerror}") from error
    try:
        with naming_full_disk(folder):
            job = json.loads(json.dumps(job))
            _begin(folder, job, writes, overwrite=overwrite, restart=restart)
            yield folder
        _remove_written(folder, writes)
        for name in (RECORD, LOCK):
            remove(folder / name)
        if any(folder.iterdir()):
            logger.warning("%s is kept, for the files in it that afpose did not write", folder)
        elif not folder.is_symlink():
            folder.rmdir()
    finally:
        lock.release()


def _work_folder(path: Path) -> Path:
    return path.parent / f"{path.name}.partial"


def _holds_something(path: Path, *, apart_from: Sequence[str] = ()) -> bool:
    if path.is_dir():
        return any(entry.name not in apart_from for entry in path.iterdir())
    return path.exists() or path.is_symlink()


def _record(folder: Path) -> dict[str, Any] | None:
    """Return what an earlier job wrote about itself, if the folder is one of ours."""
    with suppress(OSError, ValueError):
        record = json.loads((folder / RECORD).read_bytes())
        # The first release wrote no patterns.
        if isinstance(record, dict) and (WRITES in record or (folder / LOCK).is_file()):
            return record
    return None


def _begin(
    folder: Path, job: dict[str, Any], writes: Sequence[str], *, overwrite: bool, restart: bool
) -> None:
    earlier = _record(folder) or {}
    patterns = [*earlier.get(WRITES, ()), *writes]
    changed = [key for key in job if earlier.get(key) != job[key]]
    if _written(folder, patterns):
        if restart or (changed and overwrite):
            logger.info("Discarding the unfinished work in %s", folder)
            _remove_written(folder, patterns)
        elif changed:
            raise OutputError(
                f"{folder} holds unfinished work that differs in: {', '.join(changed)}. Repeat the "
                "earlier command to resume it, or pass --overwrite to start again"
            )
        elif overwrite:
            logger.info("Resuming the work in %s. Delete that folder to start again", folder)
    write_json(folder / NEXT_RECORD, {**job, WRITES: list(writes)})
    (folder / NEXT_RECORD).replace(folder / RECORD)


def _written(folder: Path, patterns: Sequence[str]) -> set[Path]:
    # A record is only a file, so its patterns must not lead out of the folder.
    inside = [one for one in patterns if not one.startswith("/") and ".." not in one]
    found = {entry for pattern in inside for entry in folder.glob(pattern)}
    return found - {folder / name for name in (LOCK, RECORD, NEXT_RECORD)}


def _remove_written(folder: Path, patterns: Sequence[str]) -> None:
    for entry in _written(folder, patterns):
        remove(entry)
        with suppress(OSError):
            for parent in entry.relative_to(folder).parents[:-1]:
                (folder / parent).rmdir()
