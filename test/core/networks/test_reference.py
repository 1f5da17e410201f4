"""Against what the authors' implementation computes from the same weights."""

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import expit

from afpose_core.errors import AfposeError, ModelError
from afpose_core.files.images import read_image
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.neural.decoding import Decoder
from afpose_core.models.conversions import LINEMOD_CAMERA, import_weights
from afpose_core.models.runtimes import Runtime
from afpose_core.networks.authors_weights import read_authors_weights
from afpose_core.networks.inputs import network_input
from afpose_core.networks.keras_graph import build_keras
from afpose_core.saliency.gradients import Gradients
from afpose_core.saliency.probes import Readout


@pytest.fixture(scope="module")
def folder(data):
    return data / "efficientpose_reference"


@pytest.fixture(scope="module")
def expected(folder):
    return dict(np.load(folder / "expected.npz"))


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("imported") / "model"
    return import_weights(
        folder / "phi0_two_classes.h5", out, camera=LINEMOD_CAMERA, names=["a", "b"]
    )


@pytest.fixture(scope="module")
def image(folder):
    return network_input(read_image(folder / "frame.png"), (512, 512))


@pytest.mark.parametrize("engine", ["tensorflow", "openvino"])
def test_raw_outputs(model, image, expected, engine):
    outputs = Runtime(engine, "float32").load(model, "detector")(image)
    assert np.abs(expit(outputs["logits"]) - expected["scores"]).max() < 0.005
    for ours, theirs in (
        ("box", "box_deltas"),
        ("rotation", "rotation"),
        ("translation", "translation_raw"),
    ):
        assert np.abs(outputs[ours] - expected[theirs]).max() < 0.005


def test_decoding_and_suppression(model, expected):
    scores = expected["scores"].astype(float)
    outputs = {"logits": np.log(scores / (1 - scores)), "box": expected["box_deltas"]}
    outputs |= {"rotation": expected["rotation"], "translation": expected["translation_raw"]}
    decoder, every = Decoder(model.manifest.detector, LINEMOD_CAMERA), np.arange(49104)
    assert np.allclose(decoder.boxes(outputs, every), expected["boxes"], atol=0.01)
    assert np.allclose(
        decoder.translations(outputs, every) * 1000, expected["translation_mm"], atol=0.01
    )
    found, labels, anchors = zip(*decoder.winners(outputs, 0.5), strict=True)
    assert np.allclose(found, expected["nms_scores"])
    assert list(labels) == expected["nms_labels"].tolist()
    assert np.allclose(decoder.boxes(outputs, np.array(anchors)), expected["nms_boxes"], atol=0.01)
    rotation = Rotation.from_rotvec(expected["nms_rotation"][0] * np.pi).as_matrix()
    assert np.allclose(decoder.pose(outputs, anchors[0]).rotation, rotation, atol=1e-5)


def test_the_estimator_gives_the_authors_best_detection_that_is_in_view(model, folder, expected):
    assert not model.manifest.bfloat16_checked
    estimator = PoseEstimator(model, runtime=Runtime(precision="float32"))
    best = estimator.estimate(read_image(folder / "frame.png"), LINEMOD_CAMERA)[0]
    in_view = (expected["nms_translation_mm"][:, 2] > 0) & (
        expected["nms_boxes"][:, 1::2].mean(axis=1) < 384
    )
    assert best.score == pytest.approx(expected["nms_scores"][in_view][0], abs=0.005)
    assert np.allclose(
        best.pose.translation * 1000, expected["nms_translation_mm"][in_view][0], atol=5
    )


def test_input_gradients(model, image, expected):
    gradients = Gradients(build_keras(model.manifest.detector, model.weights("detector")))
    rows, tasks = expected["best_anchor"][None], ("rotation", "translation")
    maps = gradients.input_gradient(
        image, {task: Readout(task, rows, np.eye(3)[:, None], ()) for task in tasks}
    )
    for task in tasks:
        theirs = expected[f"{task}_input_gradient"].sum(axis=0)
        assert np.abs(maps[task][::2, ::2] - theirs).max() < 0.03 * np.abs(theirs).max()


def test_a_weights_only_file_reads_the_same_and_a_missing_layer_is_named(folder, model, tmp_path):
    with (
        h5py.File(folder / "phi0_two_classes.h5") as source,
        h5py.File(tmp_path / "w.h5", "w") as copy,
    ):
        for name in source["model_weights"]:
            source.copy(f"model_weights/{name}", copy, name)
    architecture, weights = read_authors_weights(tmp_path / "w.h5")
    assert (architecture.phi, architecture.classes) == (0, 2)
    assert all(
        np.array_equal(weights[name], array) for name, array in model.weights("detector").items()
    )
    with h5py.File(tmp_path / "w.h5", "a") as copy:
        del copy["block3a_dwconv"]
    with pytest.raises(AfposeError, match="block3a_dwconv"):
        read_authors_weights(tmp_path / "w.h5")


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_weights_that_are_not_finite_are_not_imported(tmp_path, value):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["stem_conv/kernel"] = [0.5, value]
        file["stem_conv"].attrs["weight_names"] = ["kernel"]
    with pytest.raises(ModelError, match="stem_conv holds NaN"):
        import_weights(tmp_path / "w.h5", tmp_path / "model", camera=LINEMOD_CAMERA)
    assert not (tmp_path / "model").exists()
