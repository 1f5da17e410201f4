import h5py
import numpy as np
import pytest

from afpose_core.models.conversions import LINEMOD_CAMERA
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.networks.anchors import AnchorBoxes
from afpose_core.networks.authors_weights import read_authors_weights
from afpose_core.networks.efficientnet import blocks
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.imagenet import download, load_imagenet_efficientnet
from afpose_core.networks.keras_graph import build_keras, get_weights
from afpose_core.networks.onnx_graph import OnnxGraph, Value
from afpose_core.networks.refiner import Refiner


# EfficientNet-B0 to B6 have these numbers of blocks, and these widths at C5.
@pytest.mark.parametrize(
    ("phi", "depth", "width"),
    [
        (0, 16, 320),
        (1, 23, 320),
        (2, 23, 352),
        (3, 26, 384),
        (4, 32, 448),
        (5, 39, 512),
        (6, 45, 576),
    ],
)
def test_every_phi_has_a_row_for_each_anchor(phi, depth, width):
    architecture = EfficientPose.from_authors(phi, 3)
    backbone = list(blocks(architecture.scaling))
    assert (len(backbone), backbone[-1].filters) == (depth, width)
    outputs = architecture.describe(OnnxGraph({}), Value("image", (1, *architecture.input_size, 3)))
    count = len(AnchorBoxes.from_architecture(architecture))
    assert [x.shape for x in outputs.values()] == [(1, count, size) for size in (3, 4, 3, 3)]


def test_both_engines_agree_on_a_rectangle_with_odd_levels_and_on_the_refiner(tmp_path):
    networks = {"detector": EfficientPose(0, 2, (160, 96)), "refiner": Refiner(2, 48)}
    rng, objects = np.random.default_rng(0), [ObjectRecord(name=x, diameter_m=0.1) for x in "ab"]
    weights = {
        name: {
            key: w + rng.uniform(0, 0.05, w.shape).astype("f") * (w.ndim == 1)
            for key, w in get_weights(build_keras(one)).items()
        }
        for name, one in networks.items()
    }
    manifest = Manifest(
        objects=objects, camera=CameraRecord.from_camera(LINEMOD_CAMERA), training={}, **networks
    )
    model = SavedModel.write(tmp_path / "model", manifest, weights)
    for name, network in networks.items():
        image = rng.normal(size=(*network.input_size[::-1], 3)).astype(np.float32)
        ours, theirs = (
            Runtime(e, "float32").load(model, name)(image) for e in ("openvino", "tensorflow")
        )
        for key, values in theirs.items():
            assert np.abs(ours[key] - values).max() < 0.01 * values.std() + 1e-5


def test_phi_and_classes_are_inferred_from_a_larger_networks_file(tmp_path):
    network = build_keras(EfficientPose(3, 5, (64, 64)))
    with h5py.File(tmp_path / "w.h5", "w") as file:
        for layer in (layer for layer in network.layers if layer.weights):
            group = file.create_group(layer.name.replace(".", "/"))
            group.attrs["weight_names"] = [
                f"w{index}".encode() for index in range(len(layer.weights))
            ]
            group.update({f"w{index}": w for index, w in enumerate(layer.get_weights())})
    assert read_authors_weights(tmp_path / "w.h5")[0] == EfficientPose.from_authors(3, 5)


def test_the_imagenet_backbone_recognises_a_photograph_of_a_cat():
    from skimage.data import chelsea

    from afpose_core.networks.backend import keras
    from afpose_core.networks.inputs import network_input

    architecture = EfficientPose(0, 1, (320, 224), (3,))
    network, head = build_keras(architecture), download("timm/tf_efficientnet_b0.ns_jft_in1k")
    load_imagenet_efficientnet(network, architecture)
    backbone = keras.Model(network.input, network.get_layer("block7a_project_bn").output)
    x = (
        backbone(network_input(chelsea(), (320, 224))[None]).numpy()[0]
        @ head["conv_head.weight"][..., 0, 0].T
    )
    x = (x - head["bn2.running_mean"]) / np.sqrt(head["bn2.running_var"] + 1e-3) * head[
        "bn2.weight"
    ] + head["bn2.bias"]
    scores = (
        head["classifier.weight"] @ (x / (1 + np.exp(-x))).mean(axis=(0, 1))
        + head["classifier.bias"]
    )
    # ImageNet's classes 281 to 285 are domestic cats.
    assert 281 <= scores.argmax() <= 285
