"""The locator's patches, labels and loss must describe the same pose."""

import numpy as np
import pytest
from scipy.special import logit

from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.inference.neural.decoding import CentreDecoder
from afpose_core.models.manifest import ObjectRecord
from afpose_core.networks import locator
from afpose_core.render.scenery import Scenery
from afpose_core.training.locator.patches import Patches, sized_locators
from afpose_core.training.locator.stage import locator_loss
from afpose_core.training.settings import RobustSettings, Settings
from afpose_core.training.synthesis.scenes import Composer
from afpose_core.training.synthesis.subjects import Subject
from support.synthetic import CAMERA, PART
from support.training import as_tensors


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
    distances = np.linalg.norm(found[:, None] - centres, axis=2) / PART.diameter
    assert distances.min(axis=1).max() < 0.1
    for index, centre in enumerate(centres):
        apart = np.sort(
            np.linalg.norm(centres[:, :2] / centres[:, 2:] * centre[2] - centre[:2], axis=1)
        )[1]
        inside = scene.camera.contains(scene.camera.project(centre))
        if scene.visible(index) > 0.5 and inside and apart > 0.3 * PART.diameter:
            assert distances[:, index].min() < 0.1


@pytest.mark.parametrize(("near", "far"), [(0.3, 0.5), (0.25, 0.9), (0.2, 2.5)])
def test_frames_are_reduced_as_far_as_the_farthest_view_allows(near, far):
    whole, patch = sized_locators([Subject(PART, ViewRange((near, far)))], CAMERA, Settings())
    span = CAMERA.fx * PART.diameter * whole.input_size[0] / 640
    assert 24 < span / far < 48
    assert patch.input_size[0] >= min(span / near, 224) * 0.95


def test_some_patches_show_the_users_own_scene_at_the_locators_scale():
    subject, settings = Subject(PART, ViewRange((0.4, 0.8))), Settings()
    whole, patch = sized_locators([subject], CAMERA, settings)
    stripes = np.zeros((480, 640, 3), np.uint8)
    stripes[:, np.arange(640) % 64 < 32] = 200
    composer = Composer([subject], Scenery(0, stock=2), settings.robust)
    patches = Patches.from_locators(composer, whole, patch, CAMERA, settings, [stripes])
    rng = np.random.default_rng(0)
    images = (patches.draw(rng)[1].image for _ in range(40))
    rows = [row[:, 0] for one in images if ((row := one[0]) == one[-1]).all()]
    periods = [np.diff(np.flatnonzero(np.diff(row > 100)))[:2].sum() for row in rows]
    assert periods
    assert periods == pytest.approx([64 * patches.scale] * len(periods), abs=1.5)
