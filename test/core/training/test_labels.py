"""The pictures, the targets and the losses must describe the same pose."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from afpose_core.datasets import Instance, load_dataset
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import axis_angle_from_rotation
from afpose_core.geometry.symmetry_search import parse_symmetries
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.inference.neural.decoding import CentreDecoder, Decoder
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.models.manifest import ObjectRecord
from afpose_core.networks import locator, refiner
from afpose_core.networks.backend import tf
from afpose_core.networks.efficientpose import LOG_DEPTH_UNIT, EfficientPose
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.scenery import Scenery
from afpose_core.solving.points import SurfacePoints
from afpose_core.solving.solver import solve
from afpose_core.training.crops import Crops
from afpose_core.training.examples import Example, ViewChange
from afpose_core.training.locator import locator_loss
from afpose_core.training.losses import DetectorLoss
from afpose_core.training.patches import Patches, sized_locators
from afpose_core.training.refiner_loss import RefinerLoss
from afpose_core.training.scenes import Composer
from afpose_core.training.settings import Augmentation, DetectorSettings, RobustSettings, Settings
from afpose_core.training.subjects import Subject, subjects_from_dataset
from afpose_core.training.targets import DetectorTargets
from support.poses import assert_near, pose_of
from support.synthetic import CAMERA, PART, view_of

ARCHITECTURES = [
    EfficientPose(0, 1, (320, 256), (3,), 1, "two_columns", 0.7),
    EfficientPose(0, 1, (512, 512)),
]


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def as_tensors(arrays):
    return {key: tf.constant(array, tf.float32) for key, array in arrays.items()}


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
    turned = batch | {"rotation": batch["rotation"] @ pose_of((0, 0, 180)).rotation}
    symmetric = replace(PART, symmetries=parse_symmetries(["z:2"], PART.mesh))
    assert loss(PART, turned) > 2 * loss(symmetric, turned) > 0.1


@pytest.fixture(scope="module")
def crops(board_dataset):
    subjects = subjects_from_dataset(load_dataset(board_dataset, split="train"), roll=0.5)
    composer = Composer(subjects, Scenery(0, stock=4), RobustSettings())
    return Crops(composer, CAMERA, refiner.Refiner(1), Settings())


@pytest.mark.parametrize("seed", range(4))
def test_a_pasted_cutout_lies_where_its_new_pose_says(crops, seed):
    rng, (subject,) = np.random.default_rng(seed), crops.composer.subjects
    sighting = subject.sighting(rng, real_share=1)
    sighting = replace(sighting, distance=sighting.distance * 1.1)
    pose = sighting.pose(np.array([0.3, -0.2, 1]))
    # `shown` is grown by 2% of the span on purpose. So paste a picture of the mask, to measure
    # where the pixels themselves land. A shift of one pixel would give 0.97.
    white_on_black = replace(sighting.cutout, image=np.dstack([sighting.cutout.mask] * 3))
    layer, shown = sighting.pasted(white_on_black, pose, CAMERA, rng)
    silhouette = rasterise(PART.mesh, pose, CAMERA).mask
    assert overlap(layer.image[..., 0] > 127, silhouette) > 0.98
    assert overlap(shown & silhouette, silhouette) > 0.98
    assert overlap(shown, silhouette) > 0.87


@pytest.mark.parametrize("seed", range(8))
def test_the_locators_labels_decode_to_each_part_of_a_heap(seed):
    subject, settings = Subject(PART, ViewRange((0.4, 0.8))), Settings()
    heaps = RobustSettings(heap_probability=1, occlusion_probability=0)
    composer = Composer([subject], Scenery(0, stock=2), heaps)
    patches = Patches.from_locators(
        composer, *sized_locators([subject], CAMERA, settings), CAMERA, settings
    )
    rng = np.random.default_rng(seed)
    while len((scene := patches.draw(rng)[1]).instances) < 2:
        pass
    labels = patches.labels(scene)
    outputs = {
        key: logit(labels[name].clip(1e-5, 1 - 1e-5))
        for key, name in (("logits", "heat"), ("mask", "mask"))
    }
    outputs["translation"] = labels["places"] / locator.PLACE_UNIT
    terms = locator_loss(as_tensors(outputs), as_tensors(labels))
    assert float(terms["centre"] + terms["place"]) < 1e-3
    decoder = CentreDecoder(
        patches.locator, scene.camera, [ObjectRecord.from_known(PART).as_body(None)]
    )
    found = np.array([one.pose.apply(PART.mesh.centre) for one in decoder.peaks(outputs, 0.6)])
    centres = np.array([one.pose.apply(PART.mesh.centre) for one in scene.instances])
    gaps = np.linalg.norm(found[:, None] - centres, axis=2) / PART.diameter
    assert gaps.min(axis=1).max() < 0.1
    for index, centre in enumerate(centres):
        apart = np.sort(
            np.linalg.norm(centres[:, :2] / centres[:, 2:] * centre[2] - centre[:2], axis=1)
        )[1]
        inside = scene.camera.contains(scene.camera.project(centre))
        if scene.visible(index) > 0.5 and inside and apart > 0.3 * PART.diameter:
            assert gaps[:, index].min() < 0.1


@pytest.mark.parametrize(("near", "far"), [(0.3, 0.5), (0.25, 0.9), (0.2, 2.5)])
def test_frames_are_reduced_as_far_as_the_farthest_view_allows(near, far):
    whole, patch = sized_locators([Subject(PART, ViewRange((near, far)))], CAMERA, Settings())
    span = CAMERA.fx * PART.diameter * whole.input_size[0] / 640
    assert 24 < span / far < 48
    assert patch.input_size[0] >= min(span / near, 224) * 0.95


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
def test_the_refiners_loss_accepts_a_symmetric_twin_and_nothing_else(crops, words, degrees):
    batch, symmetries = crops.batch(np.random.default_rng(1)), parse_symmetries(words, PART.mesh)
    pivot = (parse_symmetries(["z"], PART.mesh).continuous[0][1] - PART.mesh.centre) / PART.diameter
    twin = (batch["coordinates"] - pivot) @ pose_of((0, 0, degrees)).rotation.T + pivot
    assert refiner_terms(PART, batch, twin)["coordinates"] > 1
    assert refiner_terms(replace(PART, symmetries=symmetries), batch, twin)["coordinates"] < 0.15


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
    monkeypatch.setattr("afpose_core.training.subjects.UPRIGHT_SPREAD", 0)
    rng, subject = np.random.default_rng(seed), Subject(PART, ViewRange((0.4, 0.8), (0, 1), 1, "y"))
    assert subject.up.tolist() == [0, 1, 0]
    sighting = subject.sighting(rng, real_share=0)
    pose = sighting.pose(np.array([0.3, -0.2, 1]))
    record = ObjectRecord.from_known(PART).model_copy(update={"up": (0, 1, 0)})
    own = BodyRefiner(refiner.Refiner(1), None, record.as_body(None), 0)
    seen = own.view(pose.apply(PART.mesh.centre), pose.rotation).pose_in_view(pose).rotation
    assert np.allclose(seen, subject.upright(sighting, rng).rotation)
    assert seen[0, 1] == pytest.approx(0, abs=1e-9)
    assert seen[1, 1] < 0
