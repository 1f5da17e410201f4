import pytest

from afpose_core.errors import SettingsError
from afpose_core.evaluation.gates.baselines import Baseline
from afpose_core.evaluation.gates.requirements import Requirement, judge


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
