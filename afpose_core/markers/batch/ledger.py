"""What has been done to each frame so far, kept on disk so that a job can resume."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from afpose_core.markers.removal.cleaning import Outcome


class Entry(NamedTuple):
    name: str
    attempts: int
    failure: str
    measures: dict[str, float]


class Ledger:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS frames "
            "(key PRIMARY KEY, name, attempts, failure, measures);"
            "CREATE TABLE IF NOT EXISTS payloads (key PRIMARY KEY, payload)"
        )

    def close(self) -> None:
        self._database.close()

    def __contains__(self, key: str) -> bool:
        return self.failure(key) is not None

    def record(self, key: str, name: str, outcome: Outcome, payload: bytes | None) -> None:
        self._database.execute("INSERT OR REPLACE INTO payloads VALUES (?, ?)", (key, payload))
        row = key, name, outcome.attempts, outcome.failure, json.dumps(outcome.measures)
        self._database.execute("INSERT OR REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", row)

    def failure(self, key: str) -> str | None:
        """Return why a frame was left out, an empty text if it was not, or `None` if not done."""
        row = self._database.execute("SELECT failure FROM frames WHERE key = ?", (key,)).fetchone()
        return str(row[0]) if row else None

    def failed(self) -> set[str]:
        return {
            key for (key,) in self._database.execute("SELECT key FROM frames WHERE failure > ''")
        }

    def payload(self, key: str) -> bytes | None:
        row = self._database.execute(
            "SELECT payload FROM payloads WHERE key = ?", (key,)
        ).fetchone()
        return row[0] if row else None

    def entries(self) -> Iterator[Entry]:
        query = "SELECT name, attempts, failure, measures FROM frames ORDER BY rowid"
        for name, attempts, failure, measures in self._database.execute(query):
            yield Entry(name, attempts, failure, json.loads(measures))
