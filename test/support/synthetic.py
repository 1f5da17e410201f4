"""The demo part on a marker board, with exact labels."""

from pathlib import Path

import cv2
import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.board import UNIT_SQUARE, Board
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.demo_part import demo_part
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade
from support.poses import pose_of

CAMERA = Camera(600.0, 600.0, 319.5, 239.5, (640, 480))
PART = KnownObject(1, "bracket", mesh := demo_part(), Path("part.ply"), mesh.diameter)
PLACES = [(x, y) for x in range(5) for y in range(5) if {x, y} & {0, 4}]
# 16 markers of 50 mm at a pitch of 65 mm. The picture is at 1 px to the mm, seen from the front.
CORNERS_PX = np.array([UNIT_SQUARE * 50 + np.array(place) * 65 + 145 for place in PLACES])
BOARD = Board(
    pose_of((6, -4, 20), (0.012, -0.02, -0.015)),
    np.array([0.34, 0.34]),
    (CORNERS_PX - 300) * (0.001, -0.001),
)


def board_picture(dictionary=cv2.aruco.DICT_4X4_50):
    rng = np.random.default_rng(1)
    picture = cv2.resize(rng.integers(30, 130, (40, 40, 3), np.uint8), (600, 600))
    picture[130:470, 130:470] = 235
    picture[210:390, 210:390] = (90, 110, 160)
    for number, ((left, top), *_) in enumerate(CORNERS_PX.astype(int)):
        marker = cv2.aruco.getPredefinedDictionary(dictionary).generateImageMarker(number, 400)
        marker = cv2.resize(marker, (50, 50), interpolation=cv2.INTER_AREA)
        picture[top : top + 50, left : left + 50] = (marker * 0.84 + 20)[..., None]
    return picture


def view_of(number):
    rotation = orbit_rotation(number * 0.9, np.radians(52 + number * 7 % 25), 0.1 * np.sin(number))
    return Pose(rotation, np.array([0.02 * np.sin(number), 0, 0.62 + number % 3 * 0.04]))


def board_frame(pose, dictionary=cv2.aruco.DICT_4X4_50):
    plane_from_picture = np.array([[0.001, 0, -0.2995], [0, -0.001, 0.2995], [0, 0, 1]])
    homography = CAMERA.as_matrix() @ BOARD.ray_from_plane(pose) @ plane_from_picture
    image = cv2.warpPerspective(
        board_picture(dictionary), homography, CAMERA.size, borderMode=cv2.BORDER_REPLICATE
    )
    raster = rasterise(PART.mesh, pose, CAMERA)
    shade(PART.mesh, pose, raster, np.random.default_rng(5)).lay_over(image)
    return cv2.GaussianBlur(image, (3, 3), 0.5)


def write_board_dataset(root, known=PART, count=12):
    writer = BopWriter(root, known)
    for number in range(count):
        pose = view_of(number)
        writer.add("train" if number % 2 else "test", number, board_frame(pose), CAMERA, [pose])
    writer.finish()
    return root
