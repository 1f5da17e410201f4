import os
import shutil

import numpy as np
import pytest

from afpose_core.errors import OutputError
from afpose_core.files import fingerprints
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.journal import NAME, Journal
from support.disks import full_disk


def test_entries_outlive_the_journal_and_keep_their_order(tmp_path):
    with Journal(tmp_path) as journal:
        journal.put("a", {"failure": "blurred"}, b"old")
        journal.put("b", [1.5], b"pixels")
        journal.put("a", {})
    with Journal(tmp_path) as journal:
        assert list(journal.items()) == [("b", [1.5]), ("a", {})]
        assert [journal.payload(key) for key in "abc"] == [None, b"pixels", None]
        assert [key in journal for key in "abc"] == [True, True, False]


@pytest.mark.parametrize("old", [b"SQLite format", b"document", b"left_out", b"pixels"])
def test_damage_is_named(tmp_path, old):
    with Journal(tmp_path) as journal:
        journal.put("a", {"left_out": ""}, b"pixels")
    path = tmp_path / NAME
    path.write_bytes(path.read_bytes().replace(old, b"x" * len(old)))

    def read():
        with Journal(tmp_path) as journal:
            return journal.get("a"), journal.payload("a")

    with pytest.raises(OutputError, match=f"damaged.*delete {tmp_path}"):
        read()


def test_a_failed_write_is_named_and_loses_no_earlier_entry(tmp_path):
    with Journal(tmp_path) as journal:
        journal.put("a", 1)
        with full_disk(2**20), pytest.raises(OutputError, match="free some space"):
            journal.put("b", 2, bytes(2**21))
    with Journal(tmp_path) as journal:
        assert list(journal.items()) == [("a", 1)]


def test_a_fingerprint_follows_contents_and_not_places(tmp_path):
    (bag := tmp_path / "bag").mkdir()
    (bag / "0.db3").write_bytes(b"frames")
    before = fingerprint(bag)
    (bag / "0.db3-shm").write_bytes(b"index")
    (bag / "0.db3-wal").touch()
    assert fingerprint(shutil.copytree(bag, tmp_path / "copy")) == before
    (bag / "0.db3").write_bytes(b"Frames")
    assert fingerprint(bag) != before
    # The `repr` of a long array leaves its middle out.
    assert fingerprint([np.zeros(5000)]) != fingerprint([np.eye(1, 5000, 2500)[0]])


def test_a_cached_digest_is_not_used_for_a_rewritten_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(fingerprints, "CACHED_FROM_BYTES", 1)
    (path := tmp_path / "bag.mcap").write_bytes(b"frames")
    status, before = path.stat(), fingerprint(path)
    assert fingerprint(path) == before
    assert len(list((tmp_path / "cache/afpose/digests").iterdir())) == 1
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"Frames")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(path) != before
