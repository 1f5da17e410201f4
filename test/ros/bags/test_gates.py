"""A gate fails a worse model, and fails when it had too little to judge.

The models here are recorded pose topics, whose errors are known exactly.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Camera, Pose
from afpose_ros.bags.writing import header_message, info_message, pose_message
from afpose_ros.cli.main import main
from support import DEMO_MODEL
from support.bags import raw_image, write_ros2
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART, view_of

MS, FRAMES = 10**6, 20
SMALL = Camera(60.0, 60.0, 31.5, 23.5, (64, 48))
BLACK = np.zeros((48, 64, 3), np.uint8)
RELEASED_SUMMARY = Path(__file__).parents[2] / "fixtures" / "summary_0.2.0.json"


def off(mm=2.0, degrees=0.0, aside_mm=0.0):
    """Return a function from a true pose to an estimate with this error."""
    turn = pose_of((0, 0, degrees)).rotation
    return lambda truth: Pose(
        truth.rotation @ turn, truth.translation + np.array([aside_mm, 0, mm]) / 1000
    )


def record(path, errors=lambda _: [off()], *, truths=FRAMES, unreadable=0, start=1000, first=0):
    """Write a bag. `errors` gives each frame's estimates, and `truths` frames have a truth."""

    def entries():
        for number in range(FRAMES):
            header = header_message(stamp := (start + 100 * number) * MS)
            truth, image = view_of(first + number), raw_image(stamp, BLACK)
            yield "/cam/camera_info", stamp, info_message(header, SMALL)
            if number >= FRAMES - unreadable:
                image = replace(image, data=image.data[:10])
            yield "/cam/image", stamp, image
            if number < truths:
                yield "/truth/part", stamp, pose_message(header, truth)
            for error in errors(number):
                yield "/theirs", stamp, pose_message(header, error(truth))

    return write_ros2(path, entries())


@pytest.fixture
def run(capsys):
    """Run `evaluate`, check that its status is the gate's, and return the gate's failures."""

    def failures(*words):
        capsys.readouterr()
        status = main(["evaluate", *map(str, words), "--json"])
        out, err = capsys.readouterr()
        assert status < 2, err
        found = json.loads(out).get("gate", {}).get("failures", [])
        assert status == bool(found)
        return "\n".join(found)

    return failures


@pytest.fixture
def gate(run, tmp_path):
    write_mesh(mesh := tmp_path / "part.ply", PART.mesh, units="mm")
    return lambda *words: run(
        *words, "--estimate-topic", "/theirs", "--mesh", mesh, "--units", "mm"
    )


@pytest.fixture
def against(gate, tmp_path):
    def compare(before, after):
        assert not gate(record(tmp_path / "a", **before), "--out", tmp_path / "old")
        return gate(record(tmp_path / "b", **after), "--baseline", tmp_path / "old/summary.json")

    return compare


def film(path, parts=(0,), truths=(6,), *, azimuth=0.6, blank=()):
    """Write six frames of real brackets. `truths` is how many frames each one's truth lasts."""
    places = [on_table(x) for x in parts]

    def entries():
        for number in range(6):
            header, view = header_message(stamp := (1000 + 100 * number) * MS), eye(azimuth)
            image = photograph(view, [] if number in blank else places)[0]
            yield "/cam/camera_info", stamp, info_message(header, CAMERA)
            yield "/cam/image", stamp, raw_image(stamp, image)
            for index, (place, count) in enumerate(zip(places, truths, strict=False)):
                if number < count:
                    yield f"/truth/bracket_{index}", stamp, pose_message(header, view @ place)

    return write_ros2(path, entries())


def test_a_pose_with_no_truth_is_wrong_in_however_many_frames(run, tmp_path):
    words = DEMO_MODEL, film(tmp_path / "bag", (-0.07, 0.07)), "--require", "wrong==0"
    assert "wrong is 6" in run(*words)
    assert not run(*words, "--no-complete-truth")


@pytest.mark.parametrize("order", [1, -1])
def test_a_second_pose_under_one_stamp_is_judged_too(gate, tmp_path, order):
    bag = record(tmp_path / "bag", lambda _: [off(), off(aside_mm=300)][::order])
    assert "wrong is 20" in gate(bag, "--require", "wrong==0")


def test_a_pose_that_is_published_again_replaces_the_first(gate, tmp_path):
    bag = record(tmp_path / "bag", lambda _: [off(9), off(1)])
    assert not gate(bag, "--require", "wrong==0", "--require", "mte_mm<1.1")


@pytest.mark.parametrize("fault", [{"unreadable": 18}, {"unreadable": 10}, {"truths": 2}])
def test_a_gate_that_judged_few_frames_fails(gate, tmp_path, fault):
    bag = record(tmp_path / "bag", **fault)
    assert "too little to judge" in gate(bag, "--require", "add>=0.9")
    assert not gate(bag, "--require", "add>=0.9", "--require", "judged_share>=0.1")
    assert not gate(bag)


def test_a_few_bad_frames_do_not_fail_a_gate(gate, tmp_path):
    assert not gate(record(tmp_path / "bag", unreadable=1, truths=18), "--require", "add>=0.9")


def test_one_instances_truth_that_stops_leaves_too_little(run, tmp_path):
    bag = film(tmp_path / "bag", (-0.07, 0.07), (6, 1))
    assert "only 1 of 6 frames" in run(DEMO_MODEL, bag, "--require", "wrong==0")


@pytest.mark.parametrize("requirement", ["wrong==0", "mte_mm<5"])
def test_a_model_cannot_pass_by_publishing_almost_nothing(gate, tmp_path, requirement):
    bag = record(tmp_path / "bag", lambda number: [off()] * (number == 0))
    assert "too little to judge" in gate(bag, "--require", requirement)
    assert not gate(bag, "--require", requirement, "--require", "add>=0.05")


def test_one_bag_of_several_without_truth_fails(run, tmp_path):
    bags = film(tmp_path / "a"), film(tmp_path / "b", truths=())
    assert "b has no true poses" in run(DEMO_MODEL, *bags, "--require", "add>=0.9")


def test_a_bag_that_lost_its_truth_fails_a_gate_on_accuracy(run, tmp_path):
    bag = film(tmp_path / "bag", truths=())
    assert "no true poses to measure add" in run(DEMO_MODEL, bag, "--require", "add>=0.9")


def test_the_other_bags_are_scored_when_some_cannot_be(gate, tmp_path):
    bags = [record(tmp_path / name) for name in ("cut", "good", "unindexed")]
    bags.append(record(tmp_path / "untrue", truths=0))
    file = next(bags[0].glob("*.mcap"))
    file.write_bytes(file.read_bytes()[:5000])
    (bags[2] / "metadata.yaml").unlink()
    failures = gate(*bags, "--out", tmp_path / "out").splitlines()
    assert [line.split()[0] for line in failures] == ["cut", "unindexed", "untrue"]
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (list(summary["bags"]), summary["frames"], summary["add"]) == (["good"], FRAMES, 1)
    assert "cut could not be scored" in (tmp_path / "out" / "report.html").read_text()


def passing(numbers):
    return lambda number: [off(2 if number in numbers else 20)]


@pytest.mark.parametrize(
    ("before", "after", "failure"),
    [
        (lambda _: [off()], lambda _: [off(14)], "translation error rose from 2 to 14 mm"),
        (lambda _: [off(8)], lambda _: [off(10)], "translation error rose from 8 to 10 mm"),
        (lambda _: [off()], lambda _: [off(2, 4)], "rotation error rose"),
        (
            lambda n: [off(2 if n else 500)],
            lambda n: [off(8 if n else 500)],
            "translation error rose from 2 to 8 mm",
        ),
        (lambda n: [off()] * (n > 1), lambda n: [off(2 if n > 1 else 500)], "rose from 0 to 2"),
        (passing(range(8)), passing(range(6, 10)), "6 frames got worse"),
        (passing(()), lambda n: passing(())(n) * (n % 2), "instances with a usable pose fell"),
    ],
)
def test_a_worse_model_fails_against_its_baseline(against, before, after, failure):
    assert failure in against({"errors": before}, {"errors": after})


def noisy(seed):
    rng = np.random.default_rng(seed)
    return lambda _: [off(*rng.normal(0, (2, 1, 2)))]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (noisy(0), noisy(0)),
        (noisy(1), noisy(2)),
        (lambda _: [off(14)], lambda _: [off()]),
        (lambda _: [off(0.1)], lambda _: [off(0.3)]),
        (lambda n: [off(1)] * (n % 2), lambda n: [off(1 if n % 2 else 9)]),
    ],
)
def test_a_model_that_is_no_worse_passes(against, before, after):
    assert not against({"errors": before}, {"errors": after})


@pytest.mark.parametrize("other", [{"start": 5000}, {"first": 1}])
def test_a_baseline_of_another_recording_fails(against, other):
    assert "another recording" in against({}, other)


def test_a_baseline_of_a_few_frames_is_too_little(against):
    assert "too little to judge" in against({"truths": 2}, {})


def test_without_truth_a_recording_is_known_by_its_images(run, tmp_path):
    bag, baseline = film(tmp_path / "a", truths=()), ("--baseline", tmp_path / "old/summary.json")
    assert not run(DEMO_MODEL, bag, "--out", tmp_path / "old")
    assert not run(DEMO_MODEL, bag, *baseline)
    other = film(tmp_path / "b", truths=(), azimuth=2.0)
    assert "another recording" in run(DEMO_MODEL, other, *baseline)


def test_one_bags_gain_does_not_hide_anothers_loss(gate, tmp_path):
    for night, errors in (("old", (2, 10)), ("new", (10, 2))):
        for name, mm in zip("ab", errors, strict=True):
            record(tmp_path / night / name, lambda _, mm=mm: [off(mm)])
    assert not gate(*sorted((tmp_path / "old").iterdir()), "--out", tmp_path / "report")
    words = *sorted((tmp_path / "new").iterdir()), "--baseline", tmp_path / "report/summary.json"
    assert gate(*words).splitlines() == [
        "a: the MSSD recall fell from 1 to 0.9",
        "a: the translation error rose from 2 to 10 mm",
    ]


def test_a_new_and_harder_bag_is_no_regression(gate, tmp_path):
    bags = [record(tmp_path / name) for name in "abc"]
    assert not gate(*bags, "--out", tmp_path / "old")
    harder = record(tmp_path / "d", lambda _: [off(30)])
    assert not gate(*bags, harder, "--baseline", tmp_path / "old/summary.json")


@pytest.mark.parametrize(
    ("bag", "failure"),
    [
        ({}, ""),
        ({"errors": lambda _: [off(14)]}, "translation error rose from 2 to 14 mm"),
        ({"errors": lambda n: [off(), off(aside_mm=500)][: 1 + (n < 2)]}, "rose from 0 to 2"),
    ],
)
def test_a_baseline_that_release_0_2_0_saved_still_judges(gate, tmp_path, bag, failure):
    """The fixture is that release's `summary.json` for `record`'s default bag."""
    failures = gate(record(tmp_path / "bag", **bag), "--baseline", RELEASED_SUMMARY)
    assert failure in failures if failure else not failures
