import os
from dataclasses import replace

import numpy as np
import pytest

from afpose_core.files import cached_results
from afpose_core.files.cache import cache_folder, read_cached, trim_cached, write_cached
from afpose_core.files.fingerprints import fingerprint
from afpose_core.geometry.body import Body
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.inference.proposers.templates import cached_templates
from afpose_core.matching import Templates
from afpose_core.synthetic.solids import box

MESH = box(np.array([0.1, 0.06, 0.02]))
BODY = Body("block", MESH.centre, MESH.diameter, parse_symmetries(["x:2", "y:2"], MESH), mesh=MESH)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def made(monkeypatch):
    bodies, make = [], Templates.from_body
    monkeypatch.setattr(Templates, "from_body", lambda body: bodies.append(body) or make(body))
    return bodies


def test_templates_are_made_once_and_again_if_the_cache_is_damaged_or_unusable(made, monkeypatch):
    expected = fingerprint(Templates.from_body(BODY))
    assert [fingerprint(cached_templates(replace(BODY))) for _ in range(2)] == [expected] * 2
    assert len(made) == 2
    (entry,) = cache_folder().glob("templates/*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert fingerprint(cached_templates(BODY)) == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    assert fingerprint(cached_templates(BODY)) == expected


def test_another_mesh_symmetry_or_source_makes_them_again(made, monkeypatch):
    cached_templates(BODY)
    cached_templates(replace(BODY, mesh=replace(MESH, vertices=MESH.vertices * (1, 1, 0.9))))
    cached_templates(replace(BODY, symmetries=parse_symmetries(["x:2"], MESH)))
    monkeypatch.setattr(cached_results, "source_digest", lambda: "another release")
    cached_templates(BODY)
    assert len(made) == 4


def test_a_full_folder_loses_its_oldest_entries_and_no_other_folder_does():
    keys = "replies/a", "templates/b", "templates/a", "templates/c"
    for age, key in enumerate(keys):
        write_cached(key, bytes(1000))
        os.utime(cache_folder() / key, (age, age))
    trim_cached("templates", max_bytes=2500)
    assert [bool(read_cached(key)) for key in keys] == [True, False, True, True]
