import numpy as np
import pytest

from afpose_core.evaluation.scoring.stability import Stability, TrajectoryPoint
from afpose_core.geometry.body import Body
from support.poses import pose_of

BODY = Body("part", np.zeros(3), 0.1)


def stability(points):
    result = Stability()
    for index, (instance, x) in enumerate(points):
        pose = None if instance is None else pose_of(position=(x, 0, 1))
        result.add("part", BODY, TrajectoryPoint(str(index), index / 10, instance, pose))
    return result.summary()


def test_gaps_jumps_and_changes_of_identity_by_hand():
    none = None, 0
    summary = stability([none, none, (0, 0), (0, 0), none, none, (0, 0), (0, 0.04), (1, 0.5), none])
    assert summary == pytest.approx(
        {
            "share_with_pose": 0.5,
            "first_pose_s": 0.2,
            "losses": 2,
            "longest_gap_s": 0.3,
            "identity_changes": 1,
            "jumps": 1,
            "jitter_mm": None,
            "jitter_deg": None,
        }
    )


def test_jitter_is_the_noise_and_not_the_motion():
    noise = np.random.default_rng(0).normal(0, 0.001, 2000)
    summary = stability([(0, 0.005 * index + off) for index, off in enumerate(noise)])
    assert summary["jitter_mm"] == pytest.approx(1, rel=0.06)
