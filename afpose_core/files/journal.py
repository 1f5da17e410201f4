"""Results that are kept on disk as they come, so that a job can resume after a kill."""

import json
import sqlite3
from pathlib import Path
from typing import Any


def open_database(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
    return database


class Journal:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path)
        self._database.execute("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, document)")

    def close(self) -> None:
        self._database.close()

    def get(self, key: str) -> Any:
        row = self._database.execute(
            "SELECT document FROM entries WHERE key = ?", (key,)
        ).fetchone()
        return row and json.loads(row[0])

    def put(self, key: str, document: object) -> None:
        self._database.execute("INSERT INTO entries VALUES (?, ?)", (key, json.dumps(document)))
