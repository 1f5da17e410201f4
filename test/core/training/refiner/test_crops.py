"""The refiner's crops, labels and loss must describe the same pose."""

from dataclasses import replace

import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.geometry import Pose
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.models.manifest import ObjectRecord
from afpose_core.networks import refiner
from afpose_core.render.scenery import Scenery
from afpose_core.solving.points import SurfacePoints
from afpose_core.solving.solver import solve
from afpose_core.training.refiner.crops import Crops
from afpose_core.training.refiner.loss import RefinerLoss
from afpose_core.training.settings import RobustSettings, Settings
from afpose_core.training.synthesis.scenes import Composer
from afpose_core.training.synthesis.subjects import Subject, subjects_from_dataset
from support.poses import assert_near, pose_of
from support.synthetic import CAMERA, PART
from support.training import as_tensors


@pytest.fixture(scope="module")
def crops(board_dataset):
    subjects = subjects_from_dataset(load_dataset(board_dataset, split="train"), roll=0.5)
    composer = Composer(subjects, Scenery(0, stock=4), RobustSettings())
    return Crops(composer, CAMERA, refiner.Refiner(1), Settings())


def test_pnp_on_a_crops_labels_gives_its_pose(crops):
    batch = crops.batch(np.random.default_rng(0))
    shown = [index for index, visible in enumerate(batch["visible"]) if visible.sum() > 50]
    assert len(shown) > 5
    for index in shown:
        cells = batch["visible"][index] > 0.5
        points, rays = (batch[key][index][cells].astype(float) for key in ("coordinates", "rays"))
        surface = SurfacePoints(
            points, rays, np.full(len(rays), 0.01), np.ones(len(rays)), np.eye(3)
        )
        found = solve([surface], surface.first_guess()).pose
        assert_near(
            found,
            Pose(batch["rotation"][index].astype(float), batch["centre"][index]),
            mm=1,
            degrees=0.1,
        )


def refiner_terms(known, batch, coordinates):
    rest = np.stack(
        [(batch["visible"] > 0.05) * 20.0 - 10, np.zeros_like(batch["visible"])], axis=-1
    )
    dense = np.concatenate([coordinates / refiner.COORDINATE_UNIT, rest], axis=-1)
    terms = RefinerLoss([known], pose_weight=1)(as_tensors({"dense": dense}), as_tensors(batch))
    return {name: float(value) for name, value in terms.items()}


@pytest.mark.parametrize(("words", "degrees"), [(["z:4"], 90), (["z", "x:2"], 50)])
def test_the_refiners_loss_accepts_a_symmetric_equivalent_and_nothing_else(crops, words, degrees):
    batch, symmetries = crops.batch(np.random.default_rng(1)), parse_symmetries(words, PART.mesh)
    pivot = (parse_symmetries(["z"], PART.mesh).continuous[0][1] - PART.mesh.centre) / PART.diameter
    equivalent = (batch["coordinates"] - pivot) @ pose_of((0, 0, degrees)).rotation.T + pivot
    assert refiner_terms(PART, batch, equivalent)["coordinates"] > 1
    assert (
        refiner_terms(replace(PART, symmetries=symmetries), batch, equivalent)["coordinates"] < 0.15
    )


def test_the_pose_term_sees_a_shared_error_more_than_noise_of_the_same_size(crops):
    batch = crops.batch(np.random.default_rng(2))
    error = 0.03 * batch["coordinates"]
    noise = error * np.random.default_rng(0).choice([-1, 1], error.shape)
    exact, shared, noisy = (
        refiner_terms(PART, batch, batch["coordinates"] + e)["pose"] for e in (0, error, noise)
    )
    assert exact < 1e-3
    assert shared > 4 * noisy


@pytest.mark.parametrize("seed", range(4))
def test_training_and_inference_turn_a_crop_upright_alike(seed, monkeypatch):
    monkeypatch.setattr("afpose_core.training.synthesis.subjects.UPRIGHT_SIGMA", 0)
    rng, subject = np.random.default_rng(seed), Subject(PART, ViewRange((0.4, 0.8), (0, 1), 1, "y"))
    assert subject.up.tolist() == [0, 1, 0]
    view = subject.sample_view(rng, real_share=0)
    pose = view.pose(np.array([0.3, -0.2, 1]))
    record = ObjectRecord.from_known(PART).model_copy(update={"up": (0, 1, 0)})
    own = BodyRefiner(refiner.Refiner(1), None, record.as_body(None), 0)
    seen = own.view(pose.apply(PART.mesh.centre), pose.rotation).pose_in_view(pose).rotation
    assert np.allclose(seen, subject.upright(view, rng).rotation)
    assert seen[0, 1] == pytest.approx(0, abs=1e-9)
    assert seen[1, 1] < 0
