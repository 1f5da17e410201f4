"""BOP datasets with several sensors, and the targets files that came with them."""

import json
import shutil

import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.errors import AfposeError
from afpose_core.evaluation.datasets.samples import dataset_samples, read_targets
from support.poses import assert_near
from support.synthetic import CAMERA, PART, view_of

# Each sensor's first view, and the folder of its pictures.
SENSORS = {"cam1": (0, "rgb"), "photoneo": (5, "gray")}


@pytest.fixture
def root(tmp_path):
    (scene := tmp_path / "set" / "test" / "000001").mkdir(parents=True)
    for sensor, (first, pictures) in SENSORS.items():
        writer = BopWriter(tmp_path / sensor, PART)
        for number in range(3):
            image, depth = np.zeros((480, 640, 3), np.uint8), np.full((480, 640), 1.0 + first)
            writer.add("test", number, image, CAMERA, [view_of(first + number)], depth)
        writer.finish()
        for path in (tmp_path / sensor / "test" / "000001").iterdir():
            path.rename(scene / f"{path.stem.replace('rgb', pictures)}_{sensor}{path.suffix}")
    shutil.copytree(tmp_path / "cam1" / "models", tmp_path / "set" / "models")
    return tmp_path / "set"


@pytest.mark.parametrize(("split", "first"), [("test", 5), ("test#cam1", 0)])
def test_the_scored_sensor_is_read_unless_another_is_named(root, split, first):
    frames = load_dataset(root, split=split).frames
    assert len(frames) == 3
    for frame in frames:
        assert_near(frame.instances[0].pose, view_of(first + frame.number), mm=1e-6, degrees=1e-4)
        assert np.allclose(frame.read_depth(), 1 + first)
    with pytest.raises(AfposeError, match="its sensors are: photoneo, cam1"):
        load_dataset(root, split="test#cam2")


@pytest.mark.parametrize(
    "listed",
    [
        [{"scene_id": 1, "im_id": 1}],
        [{"scene_id": 1, "im_id": [["cam1", 0], ["photoneo", 1]]}],
        [{"scene_id": 1, "im_id": 1, "obj_id": 1, "inst_count": 1}],
    ],
)
def test_every_form_of_targets_chooses_frames(root, listed):
    (root / "test_targets_bop24.json").write_text(json.dumps(listed))
    dataset = load_dataset(root, split="test")
    (sample,) = dataset_samples(dataset, targets=read_targets(dataset))
    assert sample.name == "test/000001/gray_photoneo/000001.png"
    assert [truth.counts for truth in sample.truths] == [True]
