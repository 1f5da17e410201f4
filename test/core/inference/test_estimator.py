from dataclasses import replace

import cv2
import numpy as np
import pytest

from accuracy import blurred, changed, covered, cut, rolled
from afpose_core.datasets import load_dataset
from afpose_core.errors import ImageError
from afpose_core.evaluation.datasets.samples import dataset_samples, read_targets, scored_objects
from afpose_core.evaluation.evaluate import evaluate_dataset, evaluate_samples
from afpose_core.evaluation.scene_edits import erased
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.warping import reproject
from afpose_core.hardware import has_fast_bfloat16
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.neural.views import covering_views, whole_field
from afpose_core.models.conversions import LINEMOD_CAMERA
from afpose_core.models.runtimes import Runtime
from support import CAT_MODEL, DRILLER_MODEL, MESH_MODEL
from support.poses import pose_of
from support.runtimes import RememberingRuntime

STRONG = Lens("plumb_bob", (-0.362, 0.1105, 0.001, 0.0005, 0.0))
RATIONAL = Lens("rational_polynomial", (0.5, -0.1, 0.002, -0.001, 0.01, 0.8, -0.05, 0.02))
# Other cameras, each with a turn that puts the scene far from the middle of the wide ones.
CAMERAS = [
    (Camera(1144.8, 1147.1, 651, 484.6, (1280, 960)), (0, 0, 0)),
    (Camera(700, 700, 330, 310, (720, 560)), (0, 0, 0)),
    (Camera(560, 560, 900, 380, (1280, 720)), (0, 35, 0)),
    (Camera(438.8, 437.3, 305.6, 243.7, (640, 480), STRONG), (0, 12, 0)),
    (Camera(600, 600, 640, 400, (1280, 800), RATIONAL), (8, -25, 0)),
    (
        Camera(520, 520, 640, 480, (1280, 960), Lens("equidistant", (-0.02, 0.01, 0, 0))),
        (-10, 42, 0),
    ),
]


def seen_by(camera, degrees, estimator):
    """Wrap an estimator so that it sees each frame through another, turned camera."""
    turn = pose_of(degrees).rotation

    def estimate(seen):
        found = estimator.estimate(reproject(seen.image, seen.camera, camera, turn), camera)
        return [replace(one, pose=Pose.from_rotation(turn) @ one.pose) for one in found]

    return estimate


def occluded(data, name):
    val, test = (load_dataset(data / "lmo", split=s, objects=[name]) for s in ("val", "test"))
    return replace(val, frames=val.frames + test.frames)


def evaluated(estimator, dataset, *, depth=False):
    """No bound here is on VSD, which is the slowest figure to score."""
    samples = dataset_samples(dataset, depth=depth, targets=read_targets(dataset), vsd=False)
    samples = (replace(one, read_depth=None) for one in samples)
    objects = scored_objects(dataset)
    return evaluate_samples(estimator.detect, samples, objects, total=len(dataset.frames))


def bare_and_meshed(model, cat):
    runtime = RememberingRuntime()
    return [PoseEstimator.load(model, meshes={"cat": x}, runtime=runtime) for x in (None, cat.mesh)]


def test_the_paper_model_meets_its_target(paper_estimator, cat_frames):
    assert evaluated(paper_estimator, cat_frames).summary()["add"] >= 0.88


@pytest.mark.parametrize("precision", ["float32", *["auto"] * has_fast_bfloat16()])
def test_the_default_model_is_accurate_and_its_covariance_honest(cat_frames, precision):
    estimator = PoseEstimator.load(CAT_MODEL, runtime=Runtime("openvino", precision))
    summary = evaluated(estimator, cat_frames).summary()
    assert summary["add"] >= 0.95
    assert summary["mre_deg"] <= 2
    assert summary["mte_mm"] <= 6
    assert 0.9 <= summary["inside_95_ellipsoid"] <= 0.99


def test_depth_and_contours_correct_the_mesh_only_model(cat_frames):
    few = replace(cat_frames, frames=cat_frames.frames[::4])
    bare, meshed = bare_and_meshed(MESH_MODEL, cat_frames.objects[6])
    colour, contours, points, depth = (
        np.array([row.distance for row in evaluated(one, few, depth=used).rows])
        for used in (False, True)
        for one in (bare, meshed)
    )
    assert np.mean(contours < 0.1) >= max(0.88, np.mean(colour < 0.1))
    assert np.mean(points < 0.1) >= 0.95
    assert np.mean(depth < 0.1) >= 0.99
    assert np.mean(depth < 0.05) >= 0.93


def test_contours_add_much_to_the_mesh_only_model_in_a_hard_scene(data):
    cats = occluded(data, "cat")
    colour, contours = (
        evaluated(one, cats).summary() for one in bare_and_meshed(MESH_MODEL, cats.objects[6])
    )
    assert contours["add"] >= max(0.35, colour["add"] + 0.08)
    assert contours["wrong"] <= 0.04 * contours["published"]


def test_occluded_cats_are_mostly_published_rarely_wrong_and_inside_their_ellipsoids(data):
    cats = occluded(data, "cat")
    # One cat decides the bound on ADD, which is stated for float32.
    meshes, runtime = {"cat": cats.objects[6].mesh}, Runtime(precision="float32")
    estimator = PoseEstimator.load(CAT_MODEL, meshes=meshes, runtime=runtime)
    evaluation = evaluate_dataset(estimator.detect, cats)
    summary = evaluation.summary()
    assert summary["wrong"] <= 0.04 * summary["published"]
    assert summary["add"] >= 0.4
    assert summary["inside_95_ellipsoid"] >= 0.8
    assert (
        np.mean([bool(row.detection) for row in evaluation.rows if row.truth.visible >= 0.6]) >= 0.8
    )


def test_without_its_mesh_too_few_occluded_cats_are_wrong(data, cat_estimator):
    summary = evaluate_dataset(cat_estimator.detect, occluded(data, "cat")).summary()
    assert summary["published"] >= 30
    assert summary["wrong"] <= 0.04 * summary["published"]


def test_covered_blurred_cut_and_rolled_cats_are_rarely_wrong(cat_frames):
    cat = cat_frames.objects[6]
    samples = [one for x in (covered, blurred, cut, rolled) for one in changed(cat_frames, x, 4)]
    for estimator in bare_and_meshed(CAT_MODEL, cat):
        summary = evaluate_samples(estimator.detect, samples, {"cat": cat}, total=496).summary()
        assert summary["published"] >= 120
        assert summary["wrong"] <= 0.02 * summary["published"]


def test_a_dark_object_from_its_mesh_alone_is_found_in_clutter(data):
    drillers = occluded(data, "driller")
    estimator = PoseEstimator.load(DRILLER_MODEL, meshes={"driller": drillers.objects[8].mesh})
    summary = evaluate_dataset(estimator.detect, drillers).summary()
    assert summary["add"] >= 0.55
    assert summary["wrong"] <= 0.04 * summary["published"]


@pytest.mark.parametrize(("camera", "degrees"), CAMERAS)
@pytest.mark.parametrize("kind", ["paper_estimator", "cat_estimator"])
def test_another_camera_gives_the_right_pose(request, kind, cat_frames, camera, degrees):
    few = replace(cat_frames, frames=cat_frames.frames[10::80])
    summary = evaluate_dataset(
        seen_by(camera, degrees, request.getfixturevalue(kind)), few
    ).summary()
    assert summary["missed"] == 0
    assert summary["mte_mm"] < 18
    assert summary["mre_deg"] < 7


@pytest.mark.parametrize(
    "camera",
    [
        *(c for c, _ in CAMERAS),
        Camera(190, 190, 320, 240, (640, 480), Lens("equidistant", (0,) * 4)),
    ],
)
def test_the_views_cover_the_whole_field(camera):
    rays = camera.unproject(camera.pixel_grid()[::7, ::7].reshape(-1, 2))
    views = covering_views(camera, LINEMOD_CAMERA)
    seen = [v.camera.contains(v.camera.project(rays @ v.camera_from_view), margin=7) for v in views]
    assert np.any(seen, axis=0).all()


@pytest.mark.parametrize("camera", [camera for camera, _ in CAMERAS[:5]])
def test_one_fisheye_covers_a_usual_field_and_little_more(camera):
    whole = whole_field(camera, LINEMOD_CAMERA, side_step=16)
    pixels = whole.project(camera.unproject(camera.pixel_grid()[::7, ::7].reshape(-1, 2)))
    assert whole.contains(pixels, margin=1).all()
    assert (np.ptp(pixels, axis=0) > np.subtract(whole.size, 32)).all()


def test_there_is_no_pose_without_the_object(cat_estimator, cat_frames):
    for frame in cat_frames.frames[::25]:
        image = erased(frame.read_image(), cat_frames.object_pixels(frame))
        assert cat_estimator.estimate(image, frame.camera) == []
    assert cat_estimator.estimate(np.zeros((480, 640, 3), np.uint8), LINEMOD_CAMERA) == []


def test_a_grey_frame_gives_the_pose_too(cat_estimator, cat_frames):
    def estimate(seen):
        return cat_estimator.estimate(
            cv2.cvtColor(seen.image, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2), seen.camera
        )

    summary = evaluate_dataset(
        estimate, replace(cat_frames, frames=cat_frames.frames[::25])
    ).summary()
    assert summary["missed"] <= 5
    assert summary["mte_mm"] < 20


@pytest.mark.parametrize(
    "image", [np.zeros((48, 64), np.uint8), np.zeros((48, 64, 3)), "frame.png"]
)
def test_an_image_of_the_wrong_kind_is_refused(cat_estimator, image):
    with pytest.raises(ImageError, match="RGB uint8"):
        cat_estimator.estimate(image, Camera(500, 500, 32, 24))
