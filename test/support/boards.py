"""Printed boards and their look-alikes, and photographs of them under many conditions."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.markers.detection.codes import dictionary

SIZE = (640, 480)


def on_paper(picture, margin=40):
    return np.pad(picture, margin, constant_values=255)


def charuco(name="5X5_100", columns=5, rows=7, share=0.75, *, legacy=False):
    board = cv2.aruco.CharucoBoard((columns, rows), 1.0, share, dictionary(name))
    board.setLegacyPattern(legacy)
    return on_paper(board.generateImage((columns * 96, rows * 96)))


def grid(name="4X4_50", columns=4, rows=3, gap=24):
    board = cv2.aruco.GridBoard((columns, rows), 96, gap, dictionary(name))
    return on_paper(board.generateImage((columns * (96 + gap) - gap, rows * (96 + gap) - gap)))


def aprilgrid(columns=4, rows=4):
    """Kalibr's: frames of two cells, squares at the corners, and tag 0 at the bottom left."""
    picture = np.full((rows * 130 + 30, columns * 130 + 30), 255, np.uint8)
    for row, column in np.ndindex(rows + 1, columns + 1):
        top, left = (rows - row) * 130, column * 130
        picture[top : top + 30, left : left + 30] = 0
        if row < rows and column < columns:
            tag = dictionary("APRILTAG_36H11").generateImageMarker(
                row * columns + column, 100, None, 2
            )
            picture[top - 100 : top, left + 30 : left + 130] = tag
    return on_paper(picture)


def chessboard(columns=8, rows=6):
    cells = np.indices((rows, columns)).sum(axis=0) % 2 * 255
    return on_paper(np.kron(cells, np.ones((70, 70))).astype(np.uint8))


def keyboard(font=cv2.FONT_HERSHEY_SIMPLEX, weight=5, rows=("QWERTYUI", "ASDFGHJK", "ZXCVBNML")):
    picture = np.full((len(rows) * 100, len(rows[0]) * 100), 255, np.uint8)
    for row, column in np.ndindex(len(rows), len(rows[0])):
        key = picture[row * 100 + 8 :, column * 100 + 8 :][:84, :84]
        key[...] = 0
        (width, height), _ = cv2.getTextSize(rows[row][column], font, 1.9, weight)
        cv2.putText(
            key, rows[row][column], (42 - width // 2, 40 + height // 2), font, 1.9, 255, weight
        )
    return on_paper(picture, 15)


def plate(holes=((100, 100, 50),)):
    picture = np.zeros((200, 200), np.uint8)
    for x, y, radius in holes:
        cv2.circle(picture, (x, y), radius, 255, -1)
    return on_paper(picture, 60)


@dataclass(frozen=True)
class Shot:
    """`width` is the picture's in pixels, were it seen from the front. Angles are in degrees."""

    width: float = 380
    slant: float = 25
    roll: float = 15
    shift: tuple[float, float] = (0, 0)
    blur: float = 0.6
    streak: int = 1
    paper: tuple[int, int, int] = (228, 228, 228)
    light: tuple[float, float, float] = (1, 1, 1)
    barrel: float = 0
    noise: float = 1.5

    def seen(self, picture, background=0):
        """Return a picture in this perspective and lens, over a background."""
        height, width = picture.shape[:2]
        turn = Rotation.from_euler("zx", [self.roll, -self.slant], degrees=True).as_matrix()
        place = np.append(self.shift, 600) * max(width, height) / self.width
        pose = np.column_stack([turn[:, :2], place - turn[:, :2] @ (width / 2, height / 2)])
        rays = (np.dstack(np.meshgrid(*map(np.arange, SIZE))) - (319.5, 239.5)) / 600
        rays *= 1 + self.barrel * (rays**2).sum(axis=2, keepdims=True)
        lookup = cv2.perspectiveTransform(rays, np.linalg.inv(pose)).astype(np.float32)
        soft = cv2.GaussianBlur(picture, (0, 0), 0.4 * max(width, height) / self.width)
        image = np.full((*SIZE[::-1], *picture.shape[2:]), background, np.uint8)
        return cv2.remap(soft, lookup, None, cv2.INTER_LINEAR, image, cv2.BORDER_TRANSPARENT)

    def photograph(self, picture, things=(), background=None):
        """`things` are a colour each, and a mask of the picture's size where it lies."""
        colours = 22 + picture[..., None] / 255 * (np.array(self.paper) - 22)
        for colour, mask in things:
            colours[mask] = colour
        rng = np.random.default_rng(0)
        if background is None:
            background = cv2.resize(rng.integers(50, 150, (12, 16, 3), np.uint8), SIZE)
        image = self.seen(colours.astype(np.uint8), background) * np.float32(self.light)
        image = cv2.blur(cv2.GaussianBlur(image, (0, 0), self.blur), (self.streak, 1))
        image += rng.standard_normal(image.shape, np.float32) * self.noise
        return image.clip(0, 255).round().astype(np.uint8)

    def pixels(self, mask):
        return self.seen(mask.astype(np.uint8) * 255) > 200


def decoded(image, name):
    """Count what OpenCV's own detector reads, also at twice the size and full contrast."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    large = cv2.resize(cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX), None, fx=2, fy=2)
    detector = cv2.aruco.ArucoDetector(dictionary(name))
    return max(len(detector.detectMarkers(view)[0]) for view in (grey, large))
