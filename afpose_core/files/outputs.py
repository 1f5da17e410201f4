"""Outputs that appear whole or not at all, and never destroy anything unasked."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import filelock

from afpose_core.errors import OutputError
from afpose_core.files.documents import read_json, write_json


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that would replace an input, the working folder, or anything unasked."""
    target = path.resolve()
    for source in inputs:
        if source.resolve().is_relative_to(target):
            raise OutputError(f"writing {path} would replace the input {source}")
        if target.exists() and target.is_relative_to(source.resolve()):
            raise OutputError(f"writing {path} would replace a part of the input {source}")
    if Path.cwd().is_relative_to(target):
        raise OutputError(f"writing {path} would replace the working folder: name a new folder")
    is_empty_folder = path.is_dir() and not any(path.iterdir())
    if (path.exists() or path.is_symlink()) and not is_empty_folder and not overwrite:
        raise OutputError(f"{path} exists: choose another name, or pass --overwrite")


def move_into_place(finished: Path, path: Path) -> None:
    """Rename a finished output, and only then delete what it replaces."""
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.old-", dir=path.parent) as old:
        replaced = Path(old) / path.name
        if path.exists() or path.is_symlink():
            path.rename(replaced)
        try:
            finished.rename(path)
        except OSError:
            if replaced.exists():
                replaced.rename(path)
            raise


@contextmanager
def staged_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path of the same name to create a file or folder at, and move it into place after."""
    check_output(path, overwrite=overwrite, inputs=inputs)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=f".{path.name}.new-", dir=path.parent))
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield staging / path.name
        move_into_place(staging / path.name, path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def resumable_work(
    path: Path, job: Mapping[str, object], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield the folder `PATH.partial`, which outlives a failure or a kill and is deleted after.

    What an earlier run left there is kept if it was for the same `job`. The caller moves its
    finished output into place.
    """
    inputs, folder = list(inputs), path.with_name(f"{path.name}.partial")
    check_output(path, overwrite=overwrite, inputs=inputs)
    check_output(folder, overwrite=True, inputs=inputs)
    lock = filelock.FileLock(folder / "lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise OutputError(f"another process is writing {path}") from error
    except OSError as error:
        raise OutputError(f"cannot write {folder}: {error.strerror}") from error
    try:
        _claim(folder, json.loads(json.dumps(job)), overwrite=overwrite)
        yield folder
        shutil.rmtree(folder)
    finally:
        lock.release()


def _claim(folder: Path, job: Mapping[str, object], *, overwrite: bool) -> None:
    record = folder / "job.json"
    earlier = read_json(record) if record.exists() else {}
    changed = [key for key in job if earlier.get(key) != job[key]]
    leftovers = [entry for entry in folder.iterdir() if entry.name not in ("lock", record.name)]
    if changed and leftovers and not overwrite:
        raise OutputError(
            f"{folder} holds unfinished work that differs in: {', '.join(changed)}. Repeat the "
            "earlier command to resume it, or pass --overwrite to start again"
        )
    if changed:
        for entry in leftovers:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        with staged_output(record, overwrite=True) as staged:
            write_json(staged, job)
