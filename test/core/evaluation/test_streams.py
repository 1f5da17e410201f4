import numpy as np
import pytest

from afpose_core.errors import SettingsError
from afpose_core.evaluation.baselines import Baseline
from afpose_core.evaluation.gates import Requirement, judge
from afpose_core.evaluation.streams import Moment, Steadiness
from afpose_core.evaluation.worst import WorstFrames
from afpose_core.geometry.body import Body
from support.poses import pose_of

BODY = Body("part", np.zeros(3), 0.1)


def steadiness(moments):
    result = Steadiness()
    for index, (instance, x) in enumerate(moments):
        pose = None if instance is None else pose_of(position=(x, 0, 1))
        result.add("part", BODY, Moment(str(index), index / 10, instance, pose))
    return result.summary()


def test_gaps_jumps_and_changes_of_identity_by_hand():
    none = None, 0
    summary = steadiness(
        [none, none, (0, 0), (0, 0), none, none, (0, 0), (0, 0.04), (1, 0.5), none]
    )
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
    summary = steadiness([(0, 0.005 * index + off) for index, off in enumerate(noise)])
    assert summary["jitter_mm"] == pytest.approx(1, rel=0.06)


def test_a_requirement_is_on_any_figure_and_one_that_is_not_known_fails():
    summary = {"add": 0.9, "mte_mm": None, "objects": {"my cat": {"wrong": 2}}}
    texts = "add>=0.9", "add > .9", "mte_mm<5", "objects.my cat.wrong==2"
    failures = judge(summary, list(map(Requirement.from_text, texts)), None)["failures"]
    assert failures == ["add is 0.9, and must be > 0.9", "mte_mm is not known, and must be < 5"]
    for text, fault in (("add", "in quotes"), ("add>=high", "in quotes"), ("ad>1", "add, mte_mm")):
        with pytest.raises(SettingsError, match=fault):
            Requirement.from_text(text).failure(summary)


@pytest.mark.parametrize(
    ("worse", "better", "passes"), [(2, 0, True), (3, 0, False), (9, 6, True), (20, 6, False)]
)
def test_a_baseline_fails_only_on_a_drop_beyond_the_noise(worse, better, passes):
    before = {str(n): float(n < 50) for n in range(100)}
    after = before | {str(n): 0.0 for n in range(worse)} | {str(99 - n): 1.0 for n in range(better)}
    old, new = (
        {"by_frame": one, "add": sum(one.values()) / 100, "instances": 100, "wrong": 0}
        for one in (before, after)
    )
    verdict = judge(new, [], Baseline.model_validate(old))
    assert (verdict["passed"], verdict["worse_frames"]) == (passes, list(map(str, range(worse))))


def test_misses_leave_room_for_the_worst_estimates():
    worst = WorstFrames()
    for number in range(20):
        worst.offer(np.inf, "missed", np.zeros((2, 2, 3), np.uint8))
        worst.offer(number, str(number), np.zeros((2, 2, 3), np.uint8))
    assert [caption for caption, _ in worst.pictures()] == ["missed"] * 4 + ["19", "18", "17", "16"]
