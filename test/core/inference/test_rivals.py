"""Parts and poses that look alike, with a model from a mesh."""

import json
import re
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import trimesh

from afpose_core import PoseEstimator
from afpose_core.datasets.parts import load_part
from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Mesh
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.rivals import Contest, overturned
from afpose_core.inference.select import Selection
from afpose_core.models.conversions import import_meshes
from afpose_core.observation import Observation
from afpose_core.steps import finished
from afpose_core.synthetic.solids import revolved
from support import DEMO_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART


def blocks(folder, name, *boxes, symmetry=("auto",)):
    """Return a part that is made of boxes, each given by its two corners in mm."""
    parts = [trimesh.creation.box(bounds=np.reshape(box, (2, 3)) / 1000) for box in boxes]
    joined = trimesh.util.concatenate(parts)
    mesh = Mesh(np.array(joined.vertices), np.array(joined.faces))
    write_mesh(path := folder / f"{name}.ply", mesh, units="m")
    return load_part(path, units="m", symmetry=symmetry)


def notched(folder, **options):
    """A slab with a notch in the middle of one end."""
    whole, sides = (-45, -30, 0, 30, 30, 20), [(30, y, 0, 45, y + 22, 20) for y in (-30, 8)]
    return blocks(folder, "slab", whole, *sides, (30, -8, 0, 45, 8, 8), **options)


def hammer(folder, length):
    return blocks(folder, f"h{length}", (0, -25, 0, 20, 25, 20), (20, -8, 0, length, 8, 20))


def located(estimator, part, places, view=None):
    image, depth = photograph(view or eye(), places, mesh=part.mesh)
    return estimator.locate(Observation.from_image(image, CAMERA, depth=depth))


def test_a_hidden_feature_withholds_the_pose_and_the_named_symmetry_publishes_it(tmp_path):
    part = notched(tmp_path)
    estimator = PoseEstimator(import_meshes([part], tmp_path / "model"))
    (shown,) = located(estimator, part, [on_table()]).detections
    assert_near(shown.pose, eye() @ on_table(), mm=2, degrees=2)
    upside_down, above = [pose_of((180, 0, 0), (0, 0, 0.02))], eye(0, 1.55)
    findings = located(estimator, part, upside_down, above)
    assert not findings.detections
    text = re.search(r"--symmetry (\S+)", findings.reason)[1]
    declared = notched(tmp_path, symmetry=text.split(","))
    estimator = PoseEstimator(import_meshes([declared], tmp_path / "declared"))
    assert len(located(estimator, part, upside_down, above).detections) == 1


def test_each_length_gets_its_own_name_and_one_that_is_not_there_gets_no_pose(tmp_path):
    short, long = hammer(tmp_path, 100), hammer(tmp_path, 118)
    both = PoseEstimator(import_meshes([short, long], tmp_path / "both"))
    places = [on_table(-0.06, -0.06, 0.2), on_table(-0.05, 0.06, -0.3)]
    for part, other in ((short, long), (long, short)):
        assert [one.object for one in located(both, part, places).detections] == [part.name] * 2
        alone = PoseEstimator(import_meshes([other], tmp_path / other.name))
        assert not located(alone, part, places).detections


def test_a_sheet_that_is_lost_in_the_noise_of_depth_is_found_by_its_outline(tmp_path):
    part = blocks(tmp_path, "sheet", (0, 0, 0, 110, 25, 2), (0, 25, 0, 30, 70, 2))
    estimator = PoseEstimator(import_meshes([part], tmp_path / "model"))
    image, depth = photograph(eye(), [on_table(-0.04)], mesh=part.mesh)
    image[(image != 90).any(axis=2)] = 200
    depth = depth + np.random.default_rng(0).normal(0, 0.001, depth.shape).astype(np.float32)
    (found,) = estimator.estimate(image, CAMERA, depth)
    assert_near(found.pose, eye() @ on_table(-0.04), mm=2, degrees=2)


def test_depth_alone_gives_the_same_pose_whatever_the_stamp(tmp_path):
    estimator = PoseEstimator(import_meshes([PART], tmp_path / "model"))
    image, depth = photograph(eye(), [on_table()])
    grey = np.full_like(image, 128)
    (first,), (second,) = (
        estimator.detect(Observation.from_image(grey, CAMERA, stamp=stamp, depth=depth))
        for stamp in (0.0, 17.3)
    )
    assert first.as_json() == second.as_json()
    assert_near(first.pose, eye() @ on_table(), mm=2, degrees=2)


def test_a_trained_model_finds_in_depth_what_its_network_cannot_see():
    estimator, (image, depth) = PoseEstimator.load(DEMO_MODEL), photograph(eye(), [on_table()])
    dark = np.zeros_like(image)
    assert estimator.estimate(dark, CAMERA) == []
    (found,) = estimator.estimate(dark, CAMERA, depth)
    assert_near(found.pose, eye() @ on_table(), mm=2, degrees=2)


def test_a_datasets_mesh_takes_the_symmetry_that_the_dataset_lists(tmp_path):
    write_mesh(path := tmp_path / "obj_000003.ply", PART.mesh, units="mm")
    listed = {"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]}
    for scale, count in ((1000, 1), (500, 0)):
        info = {"3": listed | {"diameter": scale * PART.diameter}}
        (tmp_path / "models_info.json").write_text(json.dumps(info))
        assert len(load_part(path, units="mm", symmetry=["auto"]).symmetries.continuous) == count


def test_a_channel_that_is_fitted_upside_down_meets_its_true_pose(tmp_path):
    sides = [(x, -30, 4, x + 4, 30, 30) for x in (-45, 41)]
    part = blocks(tmp_path, "channel", (-45, -30, 0, 45, 30, 4), *sides)
    estimator = PoseEstimator(import_meshes([part], tmp_path / "model"))
    body, above = estimator.body("channel"), eye(0, 1.4)
    image, depth = photograph(above, [on_table()], mesh=part.mesh)
    wrong = body.centred(above @ pose_of((180, 0, 0), (0, 0, 0.004)))
    fitted = estimator.pipeline.fit(
        Observation.from_image(image, CAMERA, depth=depth), Hypothesis.from_depth_pose(body, wrong)
    )
    truth = body.centred(above @ on_table())
    assert not body.is_same_pose(fitted.pose, truth)
    assert any(body.is_same_pose(one.pose, truth, 0.4) for one in overturned(fitted))


def test_a_hidden_sockets_flip_is_a_rival_even_if_it_drifts_half_way_back(tmp_path):
    head = [(0.013, 0), (0.013, 0.016), (0.007, 0.016, 6), (0.007, 0.005, 6), (0, 0.005)]
    mesh = revolved([(0, -0.07), (0.008, -0.07), (0.008, 0), *head])
    write_mesh(path := tmp_path / "screw.ply", mesh, units="m")
    part = load_part(path, units="m", symmetry=["z:6"])
    estimator = PoseEstimator(import_meshes([part], tmp_path / "model"))
    body, above, lying = estimator.body("screw"), eye(0, 1.55), pose_of((90, 0, 0), (0, 0, 0.013))
    image, depth = photograph(above, [lying], mesh=part.mesh)
    seen = Observation.from_image(image, CAMERA, depth=depth)

    def fitted(degrees):
        start = body.centred(above @ lying @ pose_of((0, 0, degrees), (0, 0, 0)))
        return estimator.pipeline.fit(seen, Hypothesis.from_depth_pose(body, start))

    pipeline = estimator.pipeline
    lead = pipeline.scorers["screw"].scored(fitted(0))
    contest = Contest(pipeline.similar, pipeline.scorers, lambda _: fitted(15))
    assert lead.score > 0.9
    assert finished(contest.winner(lead, [])).score < 0.7


def test_a_near_copy_that_is_proposed_the_wrong_way_round_still_casts_doubt(tmp_path):
    plain = blocks(tmp_path, "plain", (-30, -30, 0, 30, 30, 20))
    sides = [(15, y, 0, 30, y + 20, 20) for y in (-30, 10)]
    pocketed = blocks(
        tmp_path, "pocketed", (-30, -30, 0, 15, 30, 20), *sides, (15, -10, 0, 30, 10, 8)
    )
    estimator = PoseEstimator(import_meshes([plain, pocketed], tmp_path / "model"))
    pipeline, above = estimator.pipeline, eye(0, 1.55)
    pocket_down = pose_of((180, 0, 0), (0, 0, 0.02))
    image, depth = photograph(above, [pocket_down], mesh=pocketed.mesh)
    fit = partial(pipeline.fit, Observation.from_image(image, CAMERA, depth=depth))
    lead, pocket_up = (
        Hypothesis.from_depth_pose(body, body.centred(above @ on_table()))
        for body in estimator.bodies.values()
    )
    lead = pipeline.scorers["plain"].scored(fit(lead))
    contest = Contest(pipeline.similar, pipeline.scorers, fit)
    assert lead.score > 0.9
    assert finished(contest.winner(lead, [pocket_up])).score < 0.9


def test_an_unsettled_place_is_contested_again_only_by_a_better_pose(tmp_path):
    part = notched(tmp_path)
    estimator = PoseEstimator(import_meshes([part], tmp_path / "model"))
    body, places = estimator.body("slab"), [on_table(-0.06), on_table(0.06)]
    image, depth = photograph(eye(), places, mesh=part.mesh)
    right, beside, turned = (
        Hypothesis.from_depth_pose(body, body.centred(eye() @ place))
        for place in (*places, on_table(-0.06, 0, np.pi))
    )

    def contests(*leads):
        proposer = Mock(needs_depth=True, is_slow=True)
        proposer.propose.return_value = [[lead] for lead in leads]
        pipeline, selection = replace(estimator.pipeline, proposers=[proposer]), Selection([], 1.0)
        finished(pipeline.search(Observation.from_image(image, CAMERA, depth=depth), selection))
        return len(selection.unsettled)

    assert contests(right, turned, turned, turned) == 1
    assert contests(turned, right) == contests(right, beside) == 2
