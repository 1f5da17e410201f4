"""`visible`, `order`, `region` and `only`, for a trained model and for one from a mesh."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from afpose_core import Pose, PoseEstimator, Tracker
from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.geometry.body import Body
from afpose_core.inference.diagnosis.verdict import EMPTY_REGION
from afpose_core.inference.picking import OUTSIDE, Picking
from afpose_core.inference.pipeline import Pipeline
from afpose_core.inference.proposers.narrowing import sought_bodies
from afpose_core.models.conversions import import_meshes
from afpose_core.observation import Observation
from afpose_core.render.rasteriser import rasterise
from afpose_core.synthetic.families import Variant
from afpose_core.synthetic.parts import PartRecipe
from support import DEMO_MODEL
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

VIEW = eye(0, distance=0.75)
ON_THE_TABLE = {"camera_pose": VIEW.inverse()}
LEFT = [-0.3, -0.2, 0, -0.07, 0.2, 0.2]


@pytest.fixture(scope="module", params=["trained", "import-mesh"])
def estimator(request, tmp_path_factory):
    if request.param == "trained":
        return PoseEstimator.load(DEMO_MODEL)
    return PoseEstimator(import_meshes([PART], tmp_path_factory.mktemp("mesh") / "model"))


def raised(x, y, z):
    return Pose(on_table(turn=0.6).rotation, np.array([x, y, z]) / 100)


def places(found):
    return [round(100 * one.pose.translation[0]) for one in found]


def with_bar_over(scene, pose, share):
    """Hide the left of a part, and return the scene and the share that stays visible."""
    (image, depth), mask = (one.copy() for one in scene), rasterise(PART.mesh, pose, CAMERA).mask
    columns = np.nonzero(mask)[1]
    bar = np.s_[:, columns.min() - 10 : round(np.quantile(columns, share))]
    image[bar], depth[bar] = (70, 100, 60), pose.translation[2] - 0.15
    return (image, depth), 1 - mask[bar].sum() / mask.sum()


@pytest.mark.parametrize("hidden", [0.0, 0.25])
def test_visible_is_the_share_that_nothing_hides(estimator, hidden):
    part = raised(0, 0, 0)
    (image, depth), truth = with_bar_over(photograph(VIEW, [part]), VIEW @ part, hidden)
    (found,) = estimator.estimate(image, CAMERA, depth)
    assert (found.visible, found.free) == (pytest.approx(truth, abs=0.03), not hidden)
    if not estimator.needs_depth:
        (found,) = estimator.estimate(image, CAMERA)
        assert (found.visible, found.free) == (pytest.approx(truth, abs=0.1), not hidden)


def test_a_part_that_the_images_edge_cuts_off_is_not_free(estimator):
    pose = VIEW @ raised(0, 0, 0)
    columns = np.nonzero(rasterise(PART.mesh, pose, CAMERA).mask)[1]
    width = round(np.quantile(columns, 0.8))
    image, depth = (one[:, :width].copy() for one in photograph(VIEW, [raised(0, 0, 0)]))
    (found,) = estimator.estimate(image, CAMERA.cropped(0, 0, (width, 480)), depth)
    assert (found.visible, found.free) == (pytest.approx(0.8, abs=0.03), False)


def test_top_is_the_highest_free_part_in_the_fixed_frame_or_else_the_nearest(estimator):
    parts = [raised(-17, 0, 6), raised(0, 12, 3), raised(17, -10, 0)]
    (image, depth), _ = with_bar_over(photograph(VIEW, parts), VIEW @ parts[0], 0.2)
    found = estimator.estimate(image, CAMERA, depth, order="top", **ON_THE_TABLE)
    assert (places(found), [one.instance for one in found]) == ([0, 17, -17], [0, 1, 2])
    tracker = Tracker(estimator)
    assert places(tracker.update(image, CAMERA, 0, depth, order="top")) == [17, 0, -17]
    assert tracker.targets == {"bracket": 0}


def test_a_region_spares_the_fits_of_the_parts_outside_it(estimator, monkeypatch):
    image, depth = photograph(VIEW, [raised(x, 0, 0) for x in (-17, 0, 17)])
    fitted, fit = [], Pipeline.fit

    def counted(self, observation, proposal):
        fitted.append(VIEW.inverse().apply(proposal.pose.translation)[0])
        return fit(self, observation, proposal)

    monkeypatch.setattr(Pipeline, "fit", counted)
    assert places(estimator.estimate(image, CAMERA, depth, region=LEFT, **ON_THE_TABLE)) == [-17]
    assert max(fitted) < 0.05


def test_a_part_whose_centre_is_just_outside_is_rejected_with_that_reason(estimator):
    image, depth = photograph(VIEW, [part := raised(0, 0, 0)])
    seen = Observation.from_image(image, CAMERA, depth=depth)
    x = (VIEW @ part).apply(PART.mesh.centre)[0]
    inside, outside = (
        estimator.locate(seen, picking=Picking.from_values(region=[x + by, -1, 0, 1, 1, 1]))
        for by in (-0.005, 0.005)
    )
    assert (len(inside.detections), outside.detections) == (1, [])
    assert OUTSIDE in outside.reason


def test_a_region_in_millimetres_is_named_as_the_likely_cause(estimator):
    image, depth = photograph(VIEW, [raised(0, 0, 0)])
    seen = Observation.from_image(image, CAMERA, depth=depth)
    findings = estimator.locate(
        seen, picking=Picking.from_values(region=[-99, -99, 500, 99, 99, 900])
    )
    assert (findings.detections, findings.reason) == ([], EMPTY_REGION)


def test_a_stream_drops_the_tracks_that_a_new_region_leaves_out(estimator):
    image, depth = photograph(VIEW, [raised(-17, 0, 0), raised(17, 0, 3)])
    tracker, choice = Tracker(estimator), {"order": "top", **ON_THE_TABLE}
    assert places(tracker.update(image, CAMERA, 0, depth, **choice)) == [17, -17]
    (left,) = tracker.update(image, CAMERA, 0.03, depth, region=LEFT, **choice)
    assert (places([left]), left.free, tracker.targets) == ([-17], True, {"bracket": left.instance})


def test_only_does_not_give_a_similar_part_the_wanted_name(tmp_path):
    recipe = PartRecipe("bolt", 3, 0.1)
    made = [x.build() for x in (recipe, replace(recipe, variant=Variant(length=0.8)))]
    long, short = (
        KnownObject(1, name, x.mesh, Path(), x.mesh.diameter, x.symmetries)
        for name, x in zip(("long", "short"), made, strict=True)
    )
    estimator = PoseEstimator(import_meshes([long, short], tmp_path / "model"))
    lying = pose_of((0, 90, 0), (0, 0, 0.02))
    image, depth = photograph(eye(0.3, 1.2, 0.45), [lying], mesh=long.mesh)
    for only, names in (((), ["long"]), (["long"], ["long"]), (["short"], [])):
        assert [one.object for one in estimator.estimate(image, CAMERA, depth, only=only)] == names
    bodies = [*estimator.bodies.values(), Body("bracket", np.zeros(3), 0.14, mesh=PART.mesh)]
    assert sought_bodies(bodies, Picking(only=["short"])) == bodies[:2]
    assert sought_bodies(bodies, Picking(only=["bracket"])) == bodies[2:]


@pytest.mark.parametrize(
    ("choice", "fault"),
    [({"only": "nut"}, "'nut', but the model knows: bracket"), ({"order": "up"}, "score or top")],
)
def test_a_bad_choice_is_named(estimator, choice, fault):
    image, depth = photograph(VIEW, [])
    with pytest.raises(SettingsError, match=fault):
        estimator.estimate(image, CAMERA, depth, **choice)
