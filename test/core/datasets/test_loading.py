import json
import shutil

import cv2
import numpy as np
import pytest
import yaml

from afpose_core.datasets import load_dataset
from afpose_core.datasets.loading import find_layout, load_every_split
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


def test_an_instance_that_is_out_of_view_is_skipped(copy):
    scene = copy / "test" / "000001"
    labels = json.loads((scene / "scene_gt.json").read_text())
    away = {**labels["4"][0], "cam_t_m2c": [0, 0, -700]}
    labels |= {"4": [away, *labels["4"]], "6": [away]}
    unseen = {"visib_fract": 0.0, "bbox_obj": [-1] * 4}
    infos = {"4": [unseen, {"visib_fract": 0.9}], "6": [unseen]}
    (scene / "scene_gt.json").write_text(json.dumps(labels))
    (scene / "scene_gt_info.json").write_text(json.dumps(infos))
    frames = {frame.number: frame for frame in load_dataset(copy, split="test").frames}
    assert list(frames) == [0, 2, 4, 8, 10]
    assert [one.visible_fraction for one in frames[4].instances] == [0.9]


def test_grey_tiff_frames_are_read(copy):
    scene = copy / "test" / "000001"
    (scene / "rgb").rename(scene / "gray")
    for path in list((scene / "gray").iterdir()):
        grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(str(path.with_suffix(".tif")), grey)
        path.unlink()
        if int(path.stem) == 0:
            first = grey
    assert np.array_equal(load_dataset(copy, split="test").frames[0].read_image()[..., 1], first)
    assert scene in find_layout(copy).scene_folders()


def test_without_models_info_the_size_is_the_meshs(copy):
    (copy / "models" / "models_info.json").unlink()
    known = load_dataset(copy, split="test", objects=[1]).objects[1]
    assert (known.name, known.diameter) == ("object_1", pytest.approx(PART.diameter))


def test_cameras_for_another_size_are_refused_unless_they_are_crops(copy):
    path = copy / "test" / "000001" / "scene_camera.json"
    halved = {"cam_K": [300, 0, 159.5, 0, 300, 119.5, 0, 0, 1]}
    path.write_text(json.dumps(dict.fromkeys(range(12), halved)))
    with pytest.raises(DatasetError, match="another size"):
        load_dataset(copy, split="test")
    path.write_text(json.dumps(dict.fromkeys(range(12), halved | {"is_crop": True})))
    assert load_dataset(copy, split="test").usual_camera.for_size((640, 480)).fx == 300


def as_linemod(bop, root, folder):
    source, scene = bop / "test" / "000001", root / "data" / folder
    shutil.copytree(source / "rgb", scene / "rgb")
    for old, new in (("scene_gt.json", "gt.yml"), ("scene_camera.json", "info.yml")):
        (scene / new).write_text(yaml.safe_dump(json.loads((source / old).read_text())))
    (root / "models").mkdir(exist_ok=True)
    write_mesh(root / "models" / "obj_01.ply", PART.mesh, units="mm")
    return scene


def test_with_only_a_training_list_there_is_no_test_split(board_dataset, tmp_path):
    scene = as_linemod(board_dataset, tmp_path, "01")
    assert [frame.number for frame in load_every_split(tmp_path).frames] == [0, 2, 4, 6, 8, 10]
    (scene / "train.txt").write_text("2\n")
    with pytest.raises(DatasetError, match="no split 'test'"):
        load_dataset(tmp_path, split="test")


def test_a_folders_number_need_not_be_its_objects(board_dataset, tmp_path):
    for folder in ("02", "07"):
        (as_linemod(board_dataset, tmp_path, folder) / "test.txt").write_text("4\n")
    dataset = load_dataset(tmp_path, split="test", objects=[1])
    assert [(frame.scene, frame.number) for frame in dataset.frames] == [(2, 4), (7, 4)]
    assert_near(dataset.frames[1].instances[0].pose, view_of(4), mm=1e-6, degrees=1e-4)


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
