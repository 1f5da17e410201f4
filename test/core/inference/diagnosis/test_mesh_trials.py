"""Why a model from `import-mesh` gives no pose."""

import re
from dataclasses import replace

import numpy as np
import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.evaluation.scoring.misses import miss_reason
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.diagnosis.causes import Cause
from afpose_core.inference.diagnosis.rescaling import ScaleTrials
from afpose_core.models.conversions import import_meshes
from afpose_core.observation import Observation
from afpose_core.tracking.reasons import REPEAT_SECONDS
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

VIEW, PLACES = eye(), [on_table(0.02, 0.01, 0.5)]
IMAGE, DEPTH = photograph(VIEW, PLACES)
EMPTY = photograph(VIEW, [])
ON_PART = EMPTY[1] != DEPTH


@pytest.fixture(scope="module")
def bracket(tmp_path_factory):
    return PoseEstimator(import_meshes([PART], tmp_path_factory.mktemp("bracket") / "model"))


@pytest.fixture
def trials(monkeypatch):
    """The frames that trials have begun on."""
    begun, begin = [], ScaleTrials.from_inquiry
    monkeypatch.setattr(ScaleTrials, "from_inquiry", lambda x: begun.append(x) or begin(x))
    return begun


def findings_of(estimator, image=IMAGE, depth=DEPTH, camera=CAMERA, **options):
    seen = Observation(image, camera, depth=DepthImage(depth, camera, unit=0.001))
    findings = estimator.locate(seen, **options)
    assert findings.detections == []
    return findings


def number_after(words, findings):
    return float(re.search(rf"{words} ([\d.]+)", findings.reason)[1])


@pytest.mark.parametrize("unit", [0.0001, 0.00025, 1.0, 0.001 / 61])
def test_the_depth_unit_that_works_is_named(bracket, unit):
    findings = findings_of(bracket, depth=DEPTH * np.float32(0.001 / unit))
    assert findings.diagnosis.cause is Cause.DEPTH_UNIT
    assert number_after("--depth-unit", findings) == pytest.approx(unit, rel=0.04)
    assert miss_reason(findings, VIEW @ PLACES[0], PART) == findings.reason


def test_a_mesh_in_inches_that_was_read_as_millimetres_is_blamed_and_not_the_depth(tmp_path):
    mesh = replace(PART.mesh, vertices=PART.mesh.vertices / 25.4)
    tiny = replace(PART, mesh=mesh, diameter=PART.diameter / 25.4)
    findings = findings_of(PoseEstimator(import_meshes([tiny], tmp_path / "model")))
    assert findings.diagnosis.cause is Cause.MESH_UNIT
    assert "--units in in place of mm" in findings.reason
    assert "--depth-unit" not in findings.reason


@pytest.mark.parametrize(("zoom", "baseline"), [(1, 0.04), (0.7, -0.03)])
def test_depth_from_another_camera_gives_no_pose_and_is_named(bracket, zoom, baseline):
    own = replace(CAMERA, fx=CAMERA.fx * zoom, fy=CAMERA.fy * zoom)
    depth = photograph(pose_of(position=(baseline, 0, 0)) @ VIEW, PLACES, own)[1]
    assert findings_of(bracket, depth=depth).diagnosis.cause is Cause.REGISTRATION


@pytest.mark.parametrize("factor", [0.7, 1.45])
def test_the_focal_length_that_works_is_named(bracket, factor):
    camera = replace(CAMERA, fx=CAMERA.fx * factor, fy=CAMERA.fy * factor)
    findings = findings_of(bracket, camera=camera)
    assert number_after("focal length is about", findings) == pytest.approx(CAMERA.fx, rel=0.04)


def test_a_part_with_no_readings_is_told_from_a_hole_where_there_is_no_part(bracket):
    depth = np.where(ON_PART, 0, DEPTH)
    assert findings_of(bracket, depth=depth).diagnosis.cause is Cause.NO_READINGS
    assert findings_of(bracket, np.roll(IMAGE, 250, axis=1), depth).diagnosis.cause is Cause.ABSENT
    assert "has no readings" in findings_of(bracket, depth=0 * DEPTH).reason


def test_a_part_that_is_too_far_is_named_with_its_size_in_pixels(bracket):
    findings = findings_of(bracket, *photograph(eye(distance=5), PLACES))
    assert findings.diagnosis.cause is Cause.TOO_SMALL
    assert "pixels" in findings.reason


def test_a_candidate_says_what_is_wrong_with_it(bracket):
    left = int(np.quantile(np.nonzero(ON_PART)[1], 0.4))
    camera = CAMERA.cropped(left, 0, (640 - left, 480))
    image, depth = (np.ascontiguousarray(one[:, left:]) for one in (IMAGE, DEPTH))
    findings = findings_of(bracket, image, depth, camera, min_score=1)
    assert "is outside the image" in findings.rejected[0].reason


def test_an_empty_table_blames_nothing_and_costs_nothing_until_the_reason_is_read(bracket, trials):
    findings = findings_of(bracket, *EMPTY)
    assert trials == []
    assert findings.diagnosis.cause is Cause.ABSENT
    assert len(trials) == 1


def test_a_stream_repeats_its_trials_rarely_and_only_for_a_reader(bracket, trials):
    tracker = Tracker(bracket)

    def reason_at(stamp, scale):
        tracker.update(IMAGE, CAMERA, stamp, DEPTH * scale)
        return tracker.reason

    tracker.update(IMAGE, CAMERA, 0.0, DEPTH * 10)
    assert trials == []
    reasons = [reason_at(number / 10, 10) for number in range(1, 5)]
    assert reasons[-1].startswith("depth is 10 times")
    assert len(trials) == 1
    assert reason_at(1 + REPEAT_SECONDS, 10).startswith("depth is 10 times")
    assert len(trials) == 2
    assert reason_at(2 + REPEAT_SECONDS, 1) == ""
    tracker.update(EMPTY[0], CAMERA, 2.1 + REPEAT_SECONDS, EMPTY[1])
    assert tracker.reason.startswith("nothing in view")
