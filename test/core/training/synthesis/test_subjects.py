from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

from afpose_core.datasets import KnownObject, load_dataset
from afpose_core.geometry import Mesh
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.render.rasteriser import rasterise
from afpose_core.training.synthesis.subjects import needs_texture, subjects_from_dataset
from support.synthetic import CAMERA, PART
from support.training import overlap

BOX = trimesh.creation.box((0.08, 0.05, 0.03))
MESH = Mesh(np.array(BOX.vertices), np.array(BOX.faces))
CARTON = KnownObject(1, "carton", MESH, Path("carton.ply"), MESH.diameter)


def test_only_a_plain_shape_with_unlisted_symmetries_needs_texture():
    assert needs_texture(replace(CARTON, symmetries=parse_symmetries(["z:2"], MESH)))
    assert not needs_texture(replace(CARTON, symmetries=parse_symmetries(["z:2", "x:2"], MESH)))
    assert not needs_texture(replace(CARTON, mesh=replace(MESH, colours=np.eye(8, 3) * 255)))
    assert not needs_texture(replace(PART, mesh=replace(PART.mesh, colours=None)))


def test_such_an_object_is_never_rendered(board_dataset):
    dataset = replace(load_dataset(board_dataset, split="train"), objects={1: CARTON})
    (subject,), rng = subjects_from_dataset(dataset, roll=0.5), np.random.default_rng(0)
    assert all(subject.sample_view(rng, real_share=0).cutout is not None for _ in range(20))


@pytest.mark.parametrize("seed", range(4))
def test_a_pasted_cutout_lies_where_its_new_pose_says(board_dataset, seed):
    (subject,) = subjects_from_dataset(load_dataset(board_dataset, split="train"), roll=0.5)
    rng = np.random.default_rng(seed)
    view = subject.sample_view(rng, real_share=1)
    view = replace(view, distance=view.distance * 1.1)
    pose = view.pose(np.array([0.3, -0.2, 1]))
    # `shown` is grown by 2% of the span on purpose. So paste a picture of the mask, to measure
    # where the pixels themselves land. A shift of one pixel would give 0.97.
    white_on_black = replace(view.cutout, image=np.dstack([view.cutout.mask] * 3))
    layer, shown = view.pasted(white_on_black, pose, CAMERA, rng)
    silhouette = rasterise(PART.mesh, pose, CAMERA).mask
    assert overlap(layer.image[..., 0] > 127, silhouette) > 0.98
    assert overlap(shown & silhouette, silhouette) > 0.98
    assert overlap(shown, silhouette) > 0.87
