"""Generated frames and sets agree with their own labels."""

import numpy as np
import pytest

from afpose_core.datasets.loading import load_dataset
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.lighting import Light
from afpose_core.render.rasteriser import rasterise
from afpose_core.synthetic.colour_cameras import ColourCamera
from afpose_core.synthetic.depth_sensors import DepthSensor
from afpose_core.synthetic.scene import Item, Material, Scene
from afpose_core.synthetic.sets import Rig, write_set
from afpose_core.synthetic.solids import box

SMALL, UP = (320, 240), np.array([0.0, 0.0, 1.0])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_a_seed_gives_the_same_files_and_another_seed_gives_others(tmp_path):
    for name, seed in (("first", 9), ("again", 9), ("other", 25)):
        write_set(tmp_path / name, seed, frames=1, size=SMALL)
    assert contents(tmp_path / "first") == contents(tmp_path / "again")
    assert contents(tmp_path / "first") != contents(tmp_path / "other")


@pytest.mark.parametrize("seed", [4, 9, 10, 11])
def test_a_set_opens_as_a_dataset_whose_poses_explain_its_depth(seed, tmp_path):
    cell = write_set(tmp_path, seed, frames=2, size=SMALL)
    dataset = load_dataset(tmp_path, split="test", with_empty_frames=True)
    residuals = []
    for frame in dataset.frames:
        depth = frame.read_depth()
        for instance in frame.instances:
            assert instance.object_id != len(cell.parts)
            known = dataset.objects[instance.object_id]
            built = cell.parts[instance.object_id - 1]
            assert (known.mesh.texture is None) == (built.mesh.texture is None)
            assert len(known.symmetries.discrete) == len(built.symmetries.discrete)
            if instance.visible_fraction > 0.8:
                raster = rasterise(known.mesh, instance.pose, frame.camera)
                errors = np.abs(depth - raster.depth)[raster.mask & (depth > 0)]
                residuals.append(np.median(errors) / known.diameter)
    assert residuals
    assert np.median(residuals) < 0.04


def test_taking_a_part_away_uncovers_the_one_beneath_and_its_shadow_goes():
    rng, white = np.random.default_rng(0), Material(np.full(3, 230))
    plate = box((0.1, 0.1, 0.001))
    items = tuple(
        Item(plate, Pose(np.eye(3), np.array(at)), white, 1) for at in [(0, 0, 0), (0.05, 0, 0.02)]
    )
    lamp = Light(np.array([[0.707, 0, 0.707]]), np.ones((1, 3)), 0.1, UP, 1.0)
    scene, view = Scene(items, (), lamp, 0.2), Pose(orbit_rotation(0, np.pi / 2), 0.5 * UP)
    rig = Rig(Camera(500, 500, 159.5, 119.5, SMALL), ColourCamera(), DepthSensor())
    before = rig.capture(scene, view, rng)
    after = rig.capture(scene.without(before.items[1]), view, rng)
    assert [one.visible_fraction for one in before.instances] == pytest.approx([0.5, 1], abs=0.02)
    assert [one.visible_fraction for one in after.instances] == pytest.approx([1], abs=0.01)
    assert (before.depth[120, 180], after.depth[120, 180]) == pytest.approx((0.4795, 0.4995))
    assert before.image[120, 150].mean() < 0.6 * after.image[120, 150].mean()
    assert before.image[120, 125].mean() > 0.85 * after.image[120, 125].mean()
