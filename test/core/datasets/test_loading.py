import json
import shutil

import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.errors import AfposeError, DatasetError
from afpose_core.files.meshes import write_mesh
from afpose_core.render.rasteriser import rasterise
from support.poses import assert_near
from support.synthetic import PART, view_of


@pytest.fixture
def copy(board_dataset, tmp_path):
    return shutil.copytree(board_dataset, tmp_path / "dataset")


def relabel(root, key, change):
    path = root / "test" / "000001" / "scene_gt.json"
    labels = json.loads(path.read_text())
    labels["4"][0][key] = np.ravel(change(np.array(labels["4"][0][key]))).tolist()
    path.write_text(json.dumps(labels))


def test_a_written_dataset_reads_back(board_dataset):
    dataset = load_dataset(board_dataset, split="test", objects=["bracket"])
    assert np.allclose(dataset.objects[1].mesh.vertices, PART.mesh.vertices, atol=1e-6)
    for frame in dataset.frames:
        assert_near(frame.instances[0].pose, view_of(frame.number), mm=1e-6, degrees=1e-4)


@pytest.mark.parametrize(
    ("key", "change", "fault"),
    [
        ("cam_t_m2c", lambda t: t / 1000, "different units"),
        ("cam_t_m2c", lambda t: t * 1000, "different units"),
        ("cam_t_m2c", lambda t: t + np.array([900, 0, 0]), "wholly outside"),
        ("cam_t_m2c", lambda t: -t, "wholly outside"),
        ("cam_t_m2c", lambda t: t * np.nan, "not finite"),
        ("cam_t_m2c", lambda t: t[:2], "malformed"),
        ("cam_R_m2c", lambda r: r * 1.1, "not a rotation"),
        ("cam_R_m2c", lambda r: -r, "reflection"),
    ],
)
def test_a_wrong_label_is_refused_with_its_file_and_frame(copy, key, change, fault):
    relabel(copy, key, change)
    with pytest.raises(AfposeError, match=f"scene_gt.json, frame 4.*{fault}"):
        load_dataset(copy, split="test")


@pytest.mark.parametrize("units", ["m", "cm"])
def test_a_mesh_in_other_units_is_refused(copy, units):
    write_mesh(copy / "models" / "obj_000001.ply", PART.mesh, units=units)
    with pytest.raises(DatasetError, match=r"obj_000001.ply.*units"):
        load_dataset(copy, split="test")


def test_a_rotation_that_is_a_little_off_is_mended(copy):
    relabel(copy, "cam_R_m2c", lambda r: r * 1.015)
    rotation = load_dataset(copy, split="test").frames[2].instances[0].pose.rotation
    assert np.allclose(rotation, view_of(4).rotation)


def test_what_is_missing_is_named_with_what_there_is(copy):
    with pytest.raises(DatasetError, match="test, train"):
        load_dataset(copy, split="val")
    with pytest.raises(DatasetError, match=r"1 \(bracket\)"):
        load_dataset(copy, split="test", objects=[6])
    (copy / "test" / "000001" / "rgb" / "000004.png").unlink()
    with pytest.raises(DatasetError, match="frame 4"):
        load_dataset(copy, split="test")


def test_linemod_loads_and_rendered_masks_match_its_own(cat_frames):
    cat = cat_frames.objects[6]
    assert (len(cat_frames.frames), cat.name) == (496, "cat")
    assert cat.mesh.diameter == pytest.approx(0.15455, abs=1e-5)
    for frame in cat_frames.frames[::100]:
        labelled = cat_frames.mask(frame, frame.instances[0])
        rendered = rasterise(cat.mesh, frame.instances[0].pose, frame.camera).mask
        assert (labelled & rendered).sum() / (labelled | rendered).sum() > 0.9


def test_linemod_occluded_loads_whole(data):
    dataset = load_dataset(data / "lmo", split="test")
    assert sum(len(frame.instances) for frame in dataset.frames) == 150
    assert {known.name for known in dataset.objects.values() if known.symmetries} == {
        "eggbox",
        "glue",
    }
    assert dataset.mask(dataset.frames[0], dataset.frames[0].instances[1]).sum() == pytest.approx(
        4330, rel=0.02
    )
