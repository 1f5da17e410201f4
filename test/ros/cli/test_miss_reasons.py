"""`evaluate` says why each missed instance got no pose."""

import csv
import json

import numpy as np
import pytest

from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.evaluation.scoring.misses import NO_CANDIDATE
from support import DEMO_MODEL
from support.pages import Page
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

LEFT, RIGHT = on_table(-0.07), on_table(0.07)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two labelled brackets: both shown, then one shown, then one whose depth is a flat plane."""
    writer = BopWriter(root := tmp_path_factory.mktemp("misses") / "set", PART)
    for number, shown in enumerate([[LEFT, RIGHT], [LEFT], [LEFT, RIGHT]]):
        image, depth = photograph(view := eye(1.4), shown)
        if number == 2:
            is_right = depth != photograph(view, [LEFT])[1]
            depth = np.where(is_right, 0.6 * depth[is_right].mean(), depth)
        writer.add("test", number, image, CAMERA, [view @ LEFT, view @ RIGHT], depth)
    writer.finish()
    return root


def test_each_miss_has_its_own_reason_in_every_output(afpose, dataset, tmp_path):
    printed = afpose("evaluate", DEMO_MODEL, dataset, "--depth", "--out", out := tmp_path / "out")
    summary = json.loads((out / "summary.json").read_text())
    absent, contradicted = reasons = summary["missed_by_reason"]
    assert (summary["missed"], list(reasons.values())) == (2, [1, 1])
    assert absent == NO_CANDIDATE
    assert "depth" in contradicted
    page = Page(out / "report.html").text
    assert all(reason in page and reason[:20] in printed for reason in reasons)
    with (out / "frames.csv").open() as file:
        listed = [row["miss_reason"] for row in csv.DictReader(file)]
    assert listed == ["", "", "", absent, "", contradicted]


@pytest.mark.parametrize("tracking", [(), ("--track",)])
def test_poses_below_the_minimum_score_are_counted_as_such(afpose, dataset, tracking):
    words = "evaluate", DEMO_MODEL, dataset, "--min-score", 1, "--json", *tracking
    summary = json.loads(afpose(*words))
    reasons = summary["missed_by_reason"]
    assert summary["missed"] == sum(reasons.values()) == 6
    assert "score" in next(iter(reasons))
    assert max(reasons.values()) >= 5
