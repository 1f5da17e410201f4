"""Point clouds become the depth that their sensor measured."""

from dataclasses import replace

import numpy as np
import pytest

from afpose_core.errors import CameraError, ImageError, TransformError
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.cloud_images import BODY_FROM_OPTICAL
from afpose_core.geometry.lens import Lens
from afpose_core.observation import NO_COLOUR
from afpose_ros.bags.writing import header_message, image_message, info_message
from afpose_ros.cameras import CameraReader
from afpose_ros.frames import DepthMessages, FrameMessages, read_frame
from afpose_ros.parameters.groups import CameraParameters
from afpose_ros.point_clouds import decode_cloud
from afpose_ros.transforms import Transforms
from support.clouds import cloud_message, points_of
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph

CAMERA = Camera(301.0, 299.0, 161.3, 118.6, (320, 240))
IMAGE, METRES = photograph(eye(), [on_table()], CAMERA)
METRES[20:40, 30:70] = 0
POINTS, VALID = points_of(METRES, CAMERA), METRES > 0
SHUFFLED = np.random.default_rng(1).permutation(VALID.sum())
WORLD_FROM_CAMERA = pose_of((130, 10, 40), (1.2, -0.4, 0.9))


def cloud(points=POINTS, colours=None, frame="optical", **layout):
    return cloud_message(header_message(0, frame), points, colours, **layout)


def links(**parent_from_optical):
    transforms = Transforms()
    for parent, pose in parent_from_optical.items():
        transforms.add_static(parent, "optical", pose)
    return transforms


def alone(message, tf=None, **options):
    reader = CameraReader("/points", CameraParameters(**options))
    frame = FrameMessages.from_depth("", reader, DepthMessages("/points", message, 0))
    return read_frame(frame, tf or links())


def beside(message, tf=None):
    header, reader = header_message(0, "optical"), CameraReader("/image", CameraParameters())
    image, info = image_message(header, IMAGE), info_message(header, CAMERA)
    frame = FrameMessages("", reader, image, 0, info, DepthMessages("/points", message, 0))
    return read_frame(frame, tf or links())


def errors_mm(decoded, frame_from_true=None, points=POINTS[VALID]):
    """Return how far the decoded surface is from each true point, along its line of sight."""
    to_camera = decoded.optics.frame_from_camera.inverse() @ (frame_from_true or Pose.identity())
    points = to_camera.apply(points)
    found = np.linalg.norm(decoded.observation.depth.measure(points) - points, axis=1)
    return 1000 * np.nan_to_num(found, nan=1.0)


@pytest.mark.parametrize(
    "message",
    [
        cloud(colours=IMAGE),
        cloud(colours=IMAGE, order=">", kind="f8", padding=12),
        cloud(np.nan_to_num(POINTS), IMAGE),
        cloud(POINTS * 1000, IMAGE),
    ],
    ids=["PCL", "big-endian doubles", "zero for missing", "millimetres"],
)
def test_an_organised_cloud_gives_back_its_camera_depth_and_colour(message):
    seen = alone(message).observation
    assert seen.camera == CAMERA
    assert np.allclose(seen.depth.metres, METRES, atol=1e-6)
    assert np.array_equal(seen.image, IMAGE)


def test_clouds_that_are_rounded_to_millimetres_share_one_camera():
    reader, cameras = CameraReader("/points", CameraParameters()), []
    for points in (POINTS.round(3), (POINTS * 1.1).round(3), POINTS * (1, 1, 1.05)):
        frame = FrameMessages.from_depth("", reader, DepthMessages("/points", cloud(points), 0))
        cameras.append(read_frame(frame, links()).observation.camera)
    assert cameras[1] == cameras[0]
    assert cameras[2].fx == pytest.approx(1.05 * CAMERA.fx)


def test_a_cloud_without_colour_is_mid_grey():
    assert (alone(cloud()).observation.image == NO_COLOUR).all()


def test_the_lens_of_an_organised_cloud_is_recovered():
    camera = replace(CAMERA, lens=Lens("plumb_bob", (-0.15, 0.08, 0.001, -0.002, 0.0)))
    points = points_of(METRES, camera)
    decoded = alone(cloud(points))
    assert decoded.observation.camera.lens.coefficients[:2] == pytest.approx((-0.15, 0.08), 0.01)
    assert errors_mm(decoded, points=points[VALID]).max() < 0.01


@pytest.mark.parametrize(
    ("frame", "place"), [("camera_link", BODY_FROM_OPTICAL), ("world", WORLD_FROM_CAMERA)]
)
def test_an_organised_cloud_in_another_frame_shows_where_its_sensor_is(frame, place):
    decoded = alone(cloud(place.apply(POINTS), frame=frame))
    assert decoded.optics.frame_id == frame
    assert_near(decoded.optics.frame_from_camera, place, mm=0.1, degrees=0.01)
    assert errors_mm(decoded, place).max() < 0.1


def test_an_unorganised_cloud_finds_its_pixels_again():
    decoded = alone(cloud(POINTS[VALID][SHUFFLED], IMAGE[VALID][SHUFFLED]))
    seen = decoded.observation
    assert errors_mm(decoded).max() < 0.01
    columns, rows = seen.camera.project(POINTS[VALID]).round().astype(int).T
    assert np.array_equal(seen.image[rows, columns], IMAGE[VALID])
    assert np.count_nonzero(seen.depth.metres) == VALID.sum()


@pytest.mark.parametrize("noise", [0, 0.0002])
def test_stray_points_do_not_coarsen_a_cropped_cloud(noise):
    part = POINTS[100:140, 140:180].reshape(-1, 3)
    part = part + np.random.default_rng(0).normal(0, noise, part.shape)
    strays = CAMERA.unproject(np.array([[-300.0, -300], [600, 500], [0, 400]]))
    decoded = alone(cloud(np.vstack([part, strays])))
    assert decoded.observation.camera.fx > 0.7 * CAMERA.fx
    assert np.median(errors_mm(decoded, points=part)) < 1


def test_a_filtered_cloud_is_rendered_without_holes():
    points = WORLD_FROM_CAMERA.apply(POINTS[VALID])
    _, voxels, counts = np.unique(points // 0.003, axis=0, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(voxels.ravel(), axis) / counts for axis in points.T])
    message, tf = cloud(means, frame="world"), links(world=WORLD_FROM_CAMERA)
    with pytest.raises(CameraError, match="--optical-frame"):
        alone(message, tf)
    with pytest.raises(TransformError, match="world to optical"):
        alone(message, optical_frame="optical")
    for decoded in (alone(message, tf, optical_frame="optical"), beside(message, tf)):
        errors = errors_mm(decoded)
        assert decoded.optics.frame_id == "optical"
        assert np.median(errors) < 1
        assert (errors < 3).mean() > 0.95


def test_a_cloud_beside_an_image_is_placed_by_tf():
    assert beside(cloud()).observation.depth.camera == CAMERA
    depth_from_colour, camera = pose_of((1, -2, 0), (0.03, 0, 0)), CAMERA.resized((200, 150))
    points = points_of(photograph(depth_from_colour @ eye(), [on_table()], camera)[1], camera)
    for message in (cloud(points, frame="depth"), cloud(points.reshape(-1, 3), frame="depth")):
        decoded = beside(message, links(depth=depth_from_colour))
        assert errors_mm(decoded, depth_from_colour.inverse(), points.reshape(-1, 3)).max() < 0.01
        assert "no transform" in beside(message).depth_fault


def test_a_named_unit_applies_to_a_cloud():
    depth = alone(cloud(POINTS * 100), depth_unit=0.01).observation.depth
    assert depth.unit == 0.01
    assert np.allclose(depth.metres, METRES, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"width": 2**20, "height": 2**10}, "16 million"),
        ({"width": 0}, "0 points"),
        ({"height": 241}, "truncated"),
        ({"point_step": 8}, "past the end"),
        ({"fields": cloud().fields[:2]}, "no x, y and z"),
    ],
)
def test_a_cloud_that_cannot_be_read_is_named(changes, fault):
    with pytest.raises(ImageError, match=fault):
        decode_cloud(replace(cloud(), **changes))


def test_a_cloud_without_readings_is_named():
    with pytest.raises(ImageError, match="0 valid points"):
        alone(cloud(POINTS * np.nan))
