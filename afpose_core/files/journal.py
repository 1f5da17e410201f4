"""Results that are kept on disk as they come, so that a job can resume after a kill.

A journal lives in the folder of `outputs.resumable_work`, which refuses to resume a job whose
inputs have changed. `fingerprints.fingerprint` describes those inputs by their contents.
"""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afpose_core.errors import OutputError
from afpose_core.files.full_disk import ADVICE

NAME = "journal.sqlite"
# For the `writes` of `resumable_work`: the database, and the files that SQLite keeps beside it.
JOURNAL_FILES = (NAME, f"{NAME}-*")
SCHEMA = """
    PRAGMA journal_mode=WAL;
    PRAGMA synchronous=NORMAL;
    CREATE TABLE IF NOT EXISTS entries (
        key PRIMARY KEY, document, document_crc, payload_crc, payload
    );
"""


class Journal:
    """Maps a key to a JSON document and, optionally, a payload of bytes. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._naming_faults():
            self._database = sqlite3.connect(folder / NAME, isolation_level=None)
            try:
                self._database.executescript(SCHEMA)
            except sqlite3.Error:
                self.close()
                raise

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def put(self, key: str, document: object, payload: bytes | None = None) -> None:
        """Store an entry whole or not at all. It replaces an earlier one, and becomes the last."""
        text = json.dumps(document).encode()
        row = key, text, zlib.crc32(text), zlib.crc32(payload or b""), payload
        with self._naming_faults():
            self._database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", row)

    def get(self, key: str) -> Any:
        """Return a key's document, or `None` if it has no entry."""
        text = self._read("document", key)
        return None if text is None else json.loads(text)

    def payload(self, key: str) -> bytes | None:
        return self._read("payload", key)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Yield every key and its document, in the order in which they were stored."""
        query = "SELECT key, document, document_crc FROM entries ORDER BY rowid"
        with self._naming_faults():
            for key, text, crc in self._database.execute(query):
                _check(text, crc)
                yield key, json.loads(text)

    def _read(self, column: str, key: str) -> bytes | None:
        query = f"SELECT {column}, {column}_crc FROM entries WHERE key = ?"
        with self._naming_faults():
            data: bytes | None = None
            for data, crc in self._database.execute(query, (key,)).fetchall():
                _check(data, crc)
            return data

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        path = self._folder / NAME
        try:
            yield
        except sqlite3.DatabaseError as error:
            # SQLite reports a full disk in several ways, depending on which file could not grow.
            if any(sign in str(error) for sign in ("disk is full", "I/O error", "unable to open")):
                message = f"cannot write {path} ({error}). If the disk is full, {ADVICE}"
                raise OutputError(message) from error
            raise OutputError(
                f"the record of unfinished work, {path}, is damaged or unusable ({error}): delete "
                f"{self._folder} to start again"
            ) from error


def _check(data: object, crc: int) -> None:
    """SQLite notices damage to its own structure, but not to the values that it holds."""
    if not isinstance(data, bytes | None) or zlib.crc32(data or b"") != crc:
        raise sqlite3.DatabaseError("an entry fails its checksum")
