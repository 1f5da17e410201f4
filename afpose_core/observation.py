"""What one camera saw at one time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.errors import ImageError
from afpose_core.files.images import check_size
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.view import View
from afpose_core.geometry.warping import reproject

# A depth image of another size shows the same field only if it has the same shape.
ASPECT_TOLERANCE = 0.01
# Every pixel of a frame that has no picture.
NO_COLOUR = 128


@dataclass(frozen=True, eq=False)
class Observation:
    """An image, its camera, its time in seconds, and perhaps depth. `from_image` checks them.

    `fixed_from_camera` places the camera in a frame where things usually stand still, and `source`
    tells one camera's observations from another's.
    """

    image: Image
    camera: Camera
    stamp: float = 0.0
    depth: DepthImage | None = None
    fixed_from_camera: Pose | None = None
    source: str = ""

    @classmethod
    def from_image(
        cls,
        image: Image,
        camera: Camera,
        *,
        stamp: float = 0.0,
        depth: Array | DepthImage | None = None,
    ) -> Observation:
        """`depth` as an array is in metres and registered to the image, though of any size."""
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise ImageError(f"the image must be RGB uint8, height x width x 3, not {_kind(image)}")
        check_size(image_size(image), "the image")
        camera = camera.for_size(image_size(image))
        if depth is not None and not isinstance(depth, DepthImage):
            depth = registered_depth(depth, camera)
        return cls(image, camera, stamp, depth)

    @classmethod
    def from_depth(cls, depth: DepthImage, *, stamp: float = 0.0) -> Observation:
        """Describe a frame that has depth and no picture, in the depth camera's own frame."""
        image = np.full((*depth.metres.shape, 3), NO_COLOUR, np.uint8)
        return cls.from_image(image, depth.camera, stamp=stamp, depth=depth)

    def undistorted(self) -> tuple[Image, Camera, Array | None]:
        """Return the image as a pinhole camera would take it, that camera, and registered depth."""
        image, camera = self.image, self.camera.as_pinhole()
        if camera != self.camera:
            image = reproject(image, self.camera, camera, np.eye(3))
        return image, camera, self.depth.registered(camera) if self.depth else None

    def seen_by(self, view: View) -> Image:
        return view.from_frame(self.image, self.camera)


ReadFrame = Callable[[], Observation | None]
"""Decodes a frame of a recording when it is needed, or returns None if it cannot be read."""


def registered_depth(metres: Array, camera: Camera) -> DepthImage:
    """Describe depth that shows what a colour camera shows."""
    if not isinstance(metres, np.ndarray) or metres.ndim != 2 or metres.dtype.kind != "f":
        raise ImageError(f"depth must be floats in metres, height x width, not {_kind(metres)}")
    check_size(size := image_size(metres), "the depth image")
    width, height = camera.known_size
    if abs(size[0] * height / (size[1] * width) - 1) > ASPECT_TOLERANCE:
        raise ImageError(
            f"depth of {size[0]} x {size[1]} cannot be registered to an image of {width} x {height}"
        )
    return DepthImage(metres, camera if size == camera.size else camera.resized(size))


def _kind(value: object) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else str(type(value))
