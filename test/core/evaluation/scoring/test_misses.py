from afpose_core.evaluation.scoring.misses import count_reasons


def test_reasons_that_differ_only_in_numbers_are_counted_together():
    reasons = [f"its score, {score}, is below 0.9." for score in ("0.50", "0.07", "0.81")]
    reasons += ["it was taken for obj_02", "it was taken for M10", "it was taken for M10"]
    reasons += ["it was taken for M8", "depth is 10 times too far", "depth is 9.5 times too far"]
    assert list(count_reasons(reasons).items()) == [
        ("its score, 0.07 to 0.81, is below 0.9.", 3),
        ("it was taken for M10", 2),
        ("depth is 9.5 to 10 times too far", 2),
        ("it was taken for obj_02", 1),
        ("it was taken for M8", 1),
    ]
