"""Digests of a job's inputs, which tell whether unfinished work was made from the same ones."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

from afpose_core.files.cache import read_cached, write_cached
from afpose_core.files.documents import reading

# The digest of a file of this size or more is cached, so that a large bag is read only once.
CACHED_FROM_BYTES = 2**26
BLOCK_BYTES = 2**20


def fingerprint(*inputs: object) -> str:
    """Digest files, folders and arrays by their contents, and anything else by its `repr`.

    Where a file or folder lies makes no difference. Lists, tuples and dataclasses are digested
    item by item.
    """
    digest = hashlib.sha256()
    for one in inputs:
        digest.update(_digest(one))
    return digest.hexdigest()


def _digest(value: object) -> bytes:
    if isinstance(value, Path):
        if not value.is_dir():
            return _file_digest(value)
        value = [(path.relative_to(value).as_posix(), path) for path in sorted(_files_in(value))]
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        return bytes.fromhex(fingerprint(*value))
    if isinstance(value, np.ndarray):
        return hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes()).digest()
    return hashlib.sha256(repr(value).encode()).digest()


def _files_in(folder: Path) -> Iterator[Path]:
    """Skip what appears while a job runs: its own work, and what reading SQLite leaves behind."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [x for x in folders if not (x.startswith(".") or x.endswith(".partial"))]
        for name in names:
            path = Path(parent, name)
            is_transient = name.startswith(".") or name.endswith("-shm")
            if not is_transient and path.is_file() and path.stat().st_size:
                yield path


def _file_digest(path: Path) -> bytes:
    with reading(str(path)), path.open("rb") as file:
        status = os.fstat(file.fileno())
        is_large = status.st_size >= CACHED_FROM_BYTES
        # Any write changes `st_ctime_ns`, which unlike the modification time cannot be set back.
        key = f"digests/{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
        if is_large and (cached := read_cached(key)):
            return cached
        digest = hashlib.sha256()
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
    if is_large:
        write_cached(key, digest.digest())
    return digest.digest()
