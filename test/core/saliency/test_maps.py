import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy

from afpose_core.drawing.heatmaps import full_range
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.view import View
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.networks.backend import keras
from afpose_core.networks.inputs import network_input
from afpose_core.observation import Observation
from afpose_core.saliency.explainer import PERTURBATIONS, Explainer
from afpose_core.saliency.gradients import Gradients
from afpose_core.saliency.perturbation import shapley_values
from afpose_core.saliency.probes import Probe, Readout
from afpose_core.saliency.regions import region_scores
from support import DEMO_MODEL
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, board_frame, view_of

READOUT = {"task": Readout("out", np.array([0]), np.eye(2)[:, None], ("first", "second"))}


def tiny_network(mix, last):
    """Two 1 × 1 layers on a 2 × 2 image, and two outputs that weigh each place of the second."""
    image = keras.Input((2, 2, 3))
    first = keras.layers.Activation("tanh", name="first")(image)
    second = keras.layers.Dense(2, use_bias=False, name="second")(first)
    output = keras.layers.Dense(2, use_bias=False, name="last")(
        keras.layers.Reshape((1, 8))(second)
    )
    model = keras.Model(image, {"out": output})
    model.set_weights([mix, last.reshape(8, 2)])
    return Gradients(model)


@pytest.mark.parametrize("cancelling", [False, True])
def test_grad_cam_matches_a_calculation_by_hand(cancelling):
    rng = np.random.default_rng(0)
    image, mix, last = (
        rng.normal(size=shape).astype("f") for shape in ((2, 2, 3), (3, 2), (2, 2, 2, 2))
    )
    if cancelling:
        # The gradient then averages to zero over the places, and over the two components too.
        last[1], last[..., 1] = -last[0], -np.stack([last[0], -last[0]])[..., 0]
        assert np.allclose(last.sum(axis=(0, 1)), 0, atol=1e-6)
        assert np.allclose(last.sum(axis=3), 0)
    features = np.concatenate([np.tanh(image), np.tanh(image) @ mix], axis=2)
    slopes = np.concatenate([np.einsum("km,ijmc->ijkc", mix, last), last], axis=2)
    expected = np.abs(features * np.sqrt((slopes**2).sum(axis=(0, 1, 3)))).sum(axis=2)
    assert np.allclose(
        tiny_network(mix, last).grad_cam(image, READOUT)["task"], expected, rtol=1e-5
    )


def test_a_gradient_of_zero_gives_a_blank_map_and_no_scores():
    gradients, image = tiny_network(np.ones((3, 2)), np.zeros(16)), np.ones((2, 2, 3), "f")
    for method in (gradients.grad_cam, gradients.input_gradient):
        with np.errstate(all="raise"):
            assert not full_range(method(image, READOUT)["task"]).any()
    assert region_scores(np.zeros((2, 2)), {"all": np.ones((2, 2), bool)}) == {}


def test_region_scores_do_not_depend_on_a_regions_size():
    labels = np.array([0, 1, 1, 1])
    regions = {"small": labels == 0, "large": labels == 1, "empty": labels == 2}
    assert region_scores(np.array([30, 5, 10, 15]), regions) == {"small": 0.75, "large": 0.25}


@pytest.mark.parametrize("method", PERTURBATIONS)
def test_a_method_without_gradients_finds_the_only_patch_that_matters(method):
    def run(image):
        return {"out": np.array([[image[8:14, 40:46].sum(), 0]])}

    image = network_input(np.full((48, 64, 3), 220, np.uint8), (64, 64))
    probe = Probe("test", run, image, View(Camera(60, 60, 32, 24, (64, 48)), np.eye(3)), READOUT)
    values = PERTURBATIONS[method](probe)["task"]
    row, column = np.unravel_index(values.argmax(), values.shape)
    assert abs(row - 11) < 9
    assert abs(column - 43) < 9
    assert np.abs(values[28:, :28]).max() < 0.1 * values.max()


@pytest.mark.parametrize("stride", [1, 8])
def test_a_map_lines_up_with_a_distorted_frame_through_a_turned_padded_view(stride):
    camera = Camera(400, 400, 410, 290, (800, 600), Lens("plumb_bob", (-0.3, 0.1, 0, 0, 0)))
    view, spot = View(CAMERA, pose_of((5, 20, 0)).rotation), np.array([600.0, 330.0])
    image = np.exp(-np.square(camera.pixel_grid() - spot).sum(axis=2) / 400)[..., None].repeat(3, 2)
    seen = network_input(view.from_frame((image * 255).astype(np.uint8), camera), (320, 320))
    values = (seen[..., 0] + 2).clip(0) * (np.arange(320) < 240)[:, None]
    values = values.reshape(320 // stride, stride, -1, stride).mean(axis=(1, 3))
    back = Probe("test", None, seen, view, {}).to_frame(values, camera)
    assert np.allclose(
        (back[..., None] * camera.pixel_grid()).sum(axis=(0, 1)) / back.sum(), spot, atol=1
    )


@pytest.fixture(scope="module")
def explained():
    estimator, image = PoseEstimator.load(DEMO_MODEL), board_frame(view_of(0))
    detection = estimator.estimate(image, CAMERA)[0]
    return estimator, image, detection, Explainer(estimator).explain(image, CAMERA, detection)


def test_every_task_gets_a_full_range_map_of_the_frames_size(explained):
    *_, maps = explained
    assert list(maps) == ["rotation", "translation", "refiner"]
    assert all((x.shape, x.min(), x.max()) == ((480, 640), 0, 255) for x in maps.values())


@pytest.mark.parametrize(
    ("method", "network", "layers"),
    [
        ("grad-cam", "refiner", ("decoder",)),
        ("detector-grad-cam", "detector", ("stem", "fine")),
    ],
)
def test_randomising_the_network_changes_the_maps(explained, tmp_path, method, network, layers):
    estimator, image, detection, _ = explained
    path = shutil.copytree(DEMO_MODEL, tmp_path / "model") / f"{network}.safetensors"
    weights, rng = safetensors.numpy.load_file(path), np.random.default_rng(0)
    for name, array in weights.items():
        if name.startswith(layers) and "kernel" in name:
            weights[name] = rng.normal(0, array.std(dtype=float), array.shape).astype(array.dtype)
    safetensors.numpy.save_file(weights, path)
    # The pose and its solver stay as they were, so only the network's part of the map can change.
    other, trained = Explainer(PoseEstimator.load(path.parent)), Explainer(estimator)
    probe = trained.probe(Observation(image, CAMERA), detection, method)
    first, second = (one.raw_maps(probe, method) for one in (trained, other))
    assert "translation" in first
    for task in first:
        assert np.corrcoef(first[task].ravel(), second[task].ravel())[0, 1] < 0.9


def test_the_readout_is_how_the_solved_pose_changes_with_the_networks_output(explained):
    estimator, image, detection, _ = explained
    seen, refiner = Observation(image, CAMERA), estimator.refiners["bracket"]
    probe = Explainer(estimator).probe(seen, replace(detection, influence=None), "grad-cam")
    dense = probe.run(probe.input)["dense"].copy()
    nudged = dense.copy()
    nudged[:, :3] += 0.03 * dense[:, [0, 2, 1]]
    before, after = (
        BodyRefiner(refiner.architecture, lambda _, x=one: {"dense": x}, refiner.body, 0)
        .match(seen, probe.view)
        .belief.pose
        for one in (dense, nudged)
    )
    expected = after.log_from(before) * np.repeat([1, refiner.body.diameter / 3], 3)
    predicted = probe.readouts["refiner"].values({"dense": nudged - dense})
    assert np.linalg.norm(predicted - expected) < 0.2 * np.linalg.norm(expected)


def test_the_locators_map_lies_on_the_part(explained):
    estimator, image = explained[0], photograph(eye(), [on_table(0.05)])[0]
    (found,) = estimator.estimate(image, CAMERA)
    maps = Explainer(estimator).explain(image, CAMERA, found, method="detector-grad-cam")
    body = estimator.body("bracket")
    centre = found.pose.apply(body.centre)
    gaps = np.linalg.norm(CAMERA.pixel_grid() - CAMERA.project(centre), axis=2)
    near = gaps < 0.6 * CAMERA.fx * body.diameter / centre[2]
    assert list(maps) == ["translation"]
    assert near.mean() < 0.2
    assert maps["translation"][near].sum() > 0.7 * maps["translation"].sum()


def test_a_wide_cameras_detector_map_has_no_hard_edge(explained):
    camera, view = Camera(600, 600, 639.5, 359.5, (1280, 720)), eye()
    image, estimator = photograph(view, [on_table(0.15)], camera)[0], explained[0]
    (found,) = estimator.estimate(image, camera)
    for heat in (
        Explainer(estimator).explain(image, camera, found, method="detector-grad-cam").values()
    ):
        assert 0.1 < (heat > 0).mean() < 0.9
        beside_nothing = cv2.dilate((heat == 0).view(np.uint8), np.ones((3, 3))) > 0
        assert heat[beside_nothing].max() <= 5


def test_shapley_values_split_a_joint_gain_evenly():
    own = np.arange(12.0)
    values = shapley_values(lambda team: np.array([own @ team, 6.0 * team[:2].all()]), 12)
    assert values[:, 0] == pytest.approx(own)
    assert values[:, 1] == pytest.approx([3, 3, *[0] * 10])
