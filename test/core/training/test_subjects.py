from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from afpose_core.datasets import KnownObject, load_dataset
from afpose_core.geometry import Mesh
from afpose_core.geometry.symmetry_search import parse_symmetries
from afpose_core.training.subjects import needs_its_print, subjects_from_dataset
from support.synthetic import PART

BOX = trimesh.creation.box((0.08, 0.05, 0.03))
MESH = Mesh(np.array(BOX.vertices), np.array(BOX.faces))
CARTON = KnownObject(1, "carton", MESH, Path("carton.ply"), MESH.diameter)


def test_only_a_plain_shape_with_unlisted_symmetries_needs_its_print():
    assert needs_its_print(replace(CARTON, symmetries=parse_symmetries(["z:2"], MESH)))
    assert not needs_its_print(replace(CARTON, symmetries=parse_symmetries(["z:2", "x:2"], MESH)))
    assert not needs_its_print(replace(CARTON, mesh=replace(MESH, colours=np.eye(8, 3) * 255)))
    assert not needs_its_print(replace(PART, mesh=replace(PART.mesh, colours=None)))


def test_such_an_object_is_never_rendered(board_dataset):
    dataset = replace(load_dataset(board_dataset, split="train"), objects={1: CARTON})
    (subject,), rng = subjects_from_dataset(dataset, roll=0.5), np.random.default_rng(0)
    assert all(subject.sighting(rng, real_share=0).cutout is not None for _ in range(20))
