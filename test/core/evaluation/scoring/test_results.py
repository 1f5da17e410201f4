from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from afpose_core.datasets import KnownObject
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.evaluation.scoring.instances import score_sample
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.geometry import Camera, Mesh, Pose, Symmetries
from afpose_core.inference.detection import Detection
from support.poses import pose_of

# A flat diamond, 200 mm by 100 mm, facing a camera 1 m away that sees 1 px to the mm.
POINTS = np.array([[0.1, 0, 0], [-0.1, 0, 0], [0, 0.05, 0], [0, -0.05, 0]])
CAMERA, TRUTH = Camera(1000, 1000, 320, 240, (640, 480)), pose_of()
HALF_TURN, NONE = Symmetries((pose_of((0, 0, 180), (0, 0, 0)),)), Symmetries()
DIAMOND = KnownObject(1, "d", Mesh(POINTS, np.array([[0, 2, 1], [0, 1, 3]])), Path("d.ply"), 0.2)


def summary_of(estimates, known=DIAMOND):
    evaluation = Evaluation({"d": known})
    for number, pose in enumerate(estimates):
        found = [Detection("d", 1.0, pose)] if pose else []
        evaluation.add(Sample(str(number), 0, number, CAMERA, (Truth("d", TRUTH),)), found)
    return evaluation.summary()


def test_a_summary_by_hand_in_which_a_miss_fails():
    summary = summary_of([pose_of(position=(x, 0, 1)) for x in (0.004, 0.026, 0.061)] + [None])
    assert (summary["frames"], summary["missed"], summary["add"]) == (4, 1, 0.25)
    assert summary["mte_mm"] == pytest.approx(91 / 3)
    assert (summary["within_5cm_5deg"], summary["projection_5px"]) == (0.5, 0.25)
    # Of the limits 10, 20, ... 100 mm they pass 10, 8 and 4, and of 5, 10, ... 50 px 10, 5 and 0.
    assert summary["mssd_recall"] == pytest.approx(22 / 40)
    assert summary["mspd_recall"] == pytest.approx(15 / 40)
    assert summary_of([None])["mte_mm"] is None


def test_a_symmetric_equivalent_is_right_even_with_the_origin_at_a_corner():
    mesh = Mesh(POINTS + np.array([0.1, 0, 0]), DIAMOND.mesh.faces)
    half_turn = Pose(HALF_TURN.discrete[0].rotation, np.array([0.2, 0, 0]))
    summary = summary_of(
        [TRUTH @ half_turn], replace(DIAMOND, mesh=mesh, symmetries=Symmetries((half_turn,)))
    )
    assert summary["add"] == 1
    assert summary["mte_mm"] + summary["mre_deg"] < 1e-6


def test_each_of_several_instances_is_matched_once():
    truths = [pose_of(position=(x, 0, 1)) for x in (-0.3, 0, 0.3)]
    sample = Sample("f", 0, 0, CAMERA, tuple(Truth("d", pose) for pose in truths))
    found = [
        Detection("d", 0.9, truths[2]),
        Detection("other", 0.8, truths[1]),
        Detection("d", 0.7, truths[0]),
    ]
    assert [row.correct for row in score_sample(sample, found, {"d": DIAMOND})] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("estimates", "symmetries", "wrong"),
    [
        ([pose_of((0, 0, 19), (0.02, 0, 1))], NONE, 0),
        ([pose_of((21, 0, 0))], NONE, 1),
        ([pose_of(position=(0, 0, 1.061))], NONE, 1),
        ([pose_of((0, 0, 170))], NONE, 1),
        ([pose_of((0, 0, 170))], HALF_TURN, 0),
        ([pose_of(position=(1, 0, 1)), TRUTH, TRUTH], NONE, 2),
    ],
)
def test_a_pose_is_wrong_if_far_off_or_one_too_many(estimates, symmetries, wrong):
    evaluation = Evaluation({"d": replace(DIAMOND, symmetries=symmetries)})
    found = [Detection("d", 1.0, pose) for pose in estimates]
    evaluation.add(Sample("f", 0, 0, CAMERA, (Truth("d", TRUTH),)), found)
    summary = evaluation.summary()
    assert (summary["published"], summary["wrong"]) == (len(estimates), wrong)
