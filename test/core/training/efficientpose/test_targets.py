"""EfficientPose's examples, targets and loss must describe the same pose."""

from dataclasses import replace

import numpy as np
import pytest

from afpose_core.datasets import Instance
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import axis_angle_from_rotation
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.inference.neural.decoding import Decoder
from afpose_core.networks.efficientpose import LOG_DEPTH_UNIT, EfficientPose
from afpose_core.render.rasteriser import rasterise
from afpose_core.training.efficientpose.examples import Example, ViewChange
from afpose_core.training.efficientpose.loss import DetectorLoss
from afpose_core.training.efficientpose.targets import DetectorTargets
from afpose_core.training.settings import Augmentation, DetectorSettings
from support.poses import assert_near, pose_of
from support.synthetic import CAMERA, PART, view_of
from support.training import as_tensors, overlap

ARCHITECTURES = [
    EfficientPose(0, 1, (320, 256), (3,), 1, "two_columns", 0.7),
    EfficientPose(0, 1, (512, 512)),
]


@pytest.mark.parametrize("seed", range(5))
def test_6d_augmentation_keeps_the_label_on_the_object(seed):
    change, pose = (
        ViewChange.random(np.random.default_rng(seed), Augmentation(roll_deg=180)),
        view_of(seed),
    )
    warped = change.apply_to_image(
        rasterise(PART.mesh, pose, CAMERA).mask.astype("f"), CAMERA, CAMERA
    )
    moved = change.apply_to_pose(pose, PART.mesh.centre)
    assert overlap(warped > 0.5, rasterise(PART.mesh, moved, CAMERA).mask) > 0.94


def perfect_outputs(architecture, batch, count):
    anchors, true = batch["index"][:, 1].astype(int), batch["translation"]
    seen = batch["ray_rotation"][0].T @ batch["rotation"][0]
    six = architecture.rotation == "two_columns"
    depth = np.log(true[:, 2] / 0.7) / LOG_DEPTH_UNIT if six else true[:, 2]
    offset = (true[:, :2] / true[:, 2:] - batch["anchor_ray"]) / batch["ray_per_stride"]
    rotation = seen.T[:2].ravel() if six else axis_angle_from_rotation(seen.astype(float)) / np.pi
    outputs = {"logits": batch["labels"][0] * 40 - 20, "rotation": np.tile(rotation, (count, 1))}
    outputs |= {"box": np.zeros((count, 4)), "translation": np.zeros((count, 3))}
    outputs["box"][anchors], outputs["translation"][anchors] = (
        batch["box"],
        np.column_stack([offset, depth]),
    )
    return outputs


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("pose_loss", ["split", "joint"])
def test_outputs_with_no_loss_decode_to_the_label(architecture, pose_loss):
    pose, decoder = (
        Pose(view_of(1).rotation, np.array([0.15, -0.1, 0.6])),
        Decoder(architecture, CAMERA),
    )
    example = Example(np.zeros((480, 640, 3), np.uint8), (Instance(1, pose),))
    batch = DetectorTargets(architecture, CAMERA, {1: PART}).batch([example])
    outputs = perfect_outputs(architecture, batch, len(decoder.anchors))
    ((_, _, anchor),) = decoder.winners(outputs, 0.5)
    assert_near(decoder.pose(outputs, anchor), pose, mm=0.01, degrees=0.01)

    def loss(known, batch):
        function = DetectorLoss(architecture, [known], DetectorSettings(pose_loss=pose_loss))
        return float(
            sum(
                function(
                    as_tensors({k: v[None] for k, v in outputs.items()}), as_tensors(batch)
                ).values()
            )
        )

    assert loss(PART, batch) < 1e-3
    rotated = batch | {"rotation": batch["rotation"] @ pose_of((0, 0, 180)).rotation}
    symmetric = replace(PART, symmetries=parse_symmetries(["z:2"], PART.mesh))
    assert loss(PART, rotated) > 2 * loss(symmetric, rotated) > 0.1
