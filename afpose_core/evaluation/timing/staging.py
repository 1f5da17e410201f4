"""Streams to time afpose on, made from one labelled frame."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, Size, image_size
from afpose_core.datasets import Dataset, Frame
from afpose_core.evaluation.scene_edits import erased, object_layer
from afpose_core.geometry import Camera
from afpose_core.geometry.rotations import rotation_from_axis_angle, rotation_towards
from afpose_core.geometry.warping import reproject

RATE = 30
# The sway repeats after this many frames.
LOOP_FRAMES = 60
# Copies lie on a grid that keeps this share of the frame clear at each edge.
MARGIN = 0.18


def sway(seconds: float) -> Array:
    """Return a hand-held camera's rotation, `new_from_old`, at a time. It starts from none."""
    degrees = np.array([2.5, 4.0, 6.0]) * np.sin(np.pi * seconds * np.array([1.0, 1.0, 2.0]))
    return rotation_from_axis_angle(np.radians(degrees))


@dataclass(frozen=True, eq=False)
class StagedFrame:
    """A frame, its depth in metres or zeros, the object's pixels, and the ray to that object."""

    image: Image
    depth: Array
    camera: Camera
    mask: Mask
    ray: Array

    @classmethod
    def from_frame(cls, dataset: Dataset, frame: Frame) -> StagedFrame:
        image, depth, one = frame.read_image(), frame.read_depth(), frame.instances[0]
        ray = one.pose.apply(dataset.objects[one.object_id].mesh.centre)
        metres = np.zeros(image.shape[:2], np.float32) if depth is None else depth
        return cls(image, metres, frame.camera, dataset.object_pixels(frame), ray)

    def widened(self, size: Size) -> StagedFrame:
        """Return a larger frame of the same focal length. Its new parts mirror the empty scene."""
        spare = np.maximum(np.subtract(size, self.camera.known_size), 0)
        (left, top), (right, bottom) = (spare // 2).tolist(), (spare - spare // 2).tolist()
        pads, (height, width) = ((top, bottom), (left, right)), self.mask.shape
        image = np.pad(erased(self.image, self.mask), (*pads, (0, 0)), "symmetric")
        image[top : top + height, left : left + width] = self.image
        centre = {"cx": self.camera.cx + left, "cy": self.camera.cy + top}
        camera = replace(self.camera, size=image_size(image), **centre)
        return StagedFrame(
            image, np.pad(self.depth, pads, "symmetric"), camera, np.pad(self.mask, pads), self.ray
        )

    def with_copies(self, count: int, *, of: int | None = None) -> StagedFrame:
        """Move the object to the first `count` places of a grid with room for `of`."""
        room = max(of or count, 1)
        columns = int(
            np.ceil(np.sqrt(room * self.camera.known_size[0] / self.camera.known_size[1]))
        )
        x, y = (
            np.linspace(MARGIN, 1 - MARGIN, n + 2 * (n == 1))[n == 1 :][:n]
            for n in (columns, -(-room // columns))
        )
        image, depth = erased(self.image, self.mask), np.where(self.mask, np.float32(0), self.depth)
        for place in np.dstack(np.meshgrid(x, y)).reshape(-1, 2)[:count]:
            ray = self.camera.unproject(place * self.camera.known_size)
            copy = self.rotated(rotation_towards(ray) @ rotation_towards(self.ray).T)
            object_layer(copy.image, copy.mask).lay_over(image)
            depth[copy.mask] = copy.depth[copy.mask]
        return replace(self, image=image, depth=depth)

    def rotated(self, new_from_old: Array) -> StagedFrame:
        """Return what the camera would see after rotating about its centre."""
        pinhole, matrix = self.camera.as_pinhole(), self.camera.as_matrix()
        homography, size = matrix @ new_from_old @ np.linalg.inv(matrix), pinhole.known_size
        depth, mask = (
            cv2.warpPerspective(x, homography, size, flags=cv2.INTER_NEAREST)
            for x in (self.depth, self.mask.view(np.uint8))
        )
        # The same point has another depth along the rotated axis.
        (a, b, c), (x, y) = np.linalg.inv(homography)[2], map(np.arange, size)
        depth = (depth / np.add.outer(b * y + c, a * x)).astype(np.float32)
        image = reproject(self.image, pinhole, pinhole, new_from_old.T)
        return StagedFrame(image, depth, self.camera, mask > 0, new_from_old @ self.ray)

    def swaying(self) -> list[StagedFrame]:
        return [self.rotated(sway(index / RATE)) for index in range(LOOP_FRAMES)]
