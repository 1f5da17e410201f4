"""A calibrated camera."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from afpose_core.arrays import Array, Size
from afpose_core.errors import CameraError, UncalibratedCameraError
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.plausibility import misfit

# Drivers without a calibration publish zeros or the identity. No real lens comes near this.
MIN_FOCAL_LENGTH = 10.0


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with (0, 0) at the centre of the top left pixel.

    `size` is the image's (width, height). Without it, the camera fits an image of any size.
    `is_crop` says that the principal point may lie anywhere, and `whole` what it was cut from.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    size: Size | None = None
    lens: Lens = field(default_factory=Lens)
    is_crop: bool = field(default=False, compare=False, repr=False)
    whole: Camera | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy)))
        if not finite or min(self.fx, self.fy) < MIN_FOCAL_LENGTH:
            raise UncalibratedCameraError(
                f"the camera is uncalibrated (fx={self.fx:g}, fy={self.fy:g}, cx={self.cx:g}, "
                f"cy={self.cy:g}): calibrate it, and give its intrinsics in pixels"
            )
        if self.size is not None and min(self.size) < 1:
            raise CameraError(f"the image size {self.size[0]} x {self.size[1]} is not positive")

    @classmethod
    def from_matrix(
        cls, matrix: ArrayLike, *, size: Size | None = None, lens: Lens | None = None
    ) -> Camera:
        """Build from K, as 3 × 3 or as nine numbers in row order."""
        k = np.array(matrix, float).reshape(3, 3)
        if k[2, 0] or k[2, 1]:
            raise CameraError("the camera matrix is transposed: its last row must be 0, 0, 1")
        if k[1, 0]:
            raise CameraError(
                "the camera matrix has its numbers in the wrong order: they must be "
                "fx, 0, cx, 0, fy, cy, 0, 0, 1"
            )
        fx, fy, cx, cy = (float(value) for value in (k[0, 0], k[1, 1], k[0, 2], k[1, 2]))
        return cls(fx, fy, cx, cy, size, lens or Lens())

    def as_matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @property
    def known_size(self) -> Size:
        if self.size is None:
            raise CameraError("the camera's image size is needed, and is not known")
        return self.size

    def for_size(self, size: Size) -> Camera:
        """Return this camera for an image, which must be of the calibrated size, and fit it.

        Another size may be a resized or a cropped mode of the sensor. Guessing which would give
        wrong poses silently.
        """
        if self.size is not None and tuple(self.size) != size:
            raise CameraError(
                f"the image is {size[0]} x {size[1]}, but the camera was calibrated at "
                f"{self.size[0]} x {self.size[1]}: use a calibration for this resolution"
            )
        camera = replace(self, size=size)
        (self.whole or camera)._check_fit()
        return camera

    def _check_fit(self) -> None:
        if self.is_crop or self.size is None:
            return
        numbers, (width, height) = (self.fx, self.fy, self.cx, self.cy), self.size
        if reason := misfit(numbers, (width, height), pinhole=self.lens.is_pinhole):
            raise CameraError(
                f"the intrinsics {','.join(f'{value:g}' for value in numbers)} cannot belong to "
                f"a {width} x {height} image: {reason}"
            )

    def as_pinhole(self) -> Camera:
        """Return the camera without its distortion. One with no size is taken to be centred."""
        size = self.size or (round(2 * self.cx + 1), round(2 * self.cy + 1))
        return replace(self, size=size, lens=Lens())

    def resized(self, size: Size) -> Camera:
        """Return the camera of this camera's image after resizing."""
        x, y = size[0] / self.known_size[0], size[1] / self.known_size[1]
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy, size=size)

    def cropped(self, left: int, top: int, size: Size) -> Camera:
        cx, cy, whole = self.cx - left, self.cy - top, self.whole or self
        return replace(self, cx=cx, cy=cy, size=size, is_crop=True, whole=whole)

    def binned(self, x: int, y: int) -> Camera:
        """Return the camera after CameraInfo's binning, in which 0 means 1."""
        x, y = max(1, x), max(1, y)
        if self.size is None or x == y == 1:
            return self
        width, height = self.size[0] // x, self.size[1] // y
        return self.cropped(0, 0, (width * x, height * y)).resized((width, height))

    def project(self, points: Array) -> Array:
        """Map camera-frame points (..., 3) to pixels (..., 2), or NaN where the lens cannot see."""
        return np.asarray(self.lens.project(points) * (self.fx, self.fy) + (self.cx, self.cy))

    def unproject(self, pixels: Array) -> Array:
        """Map pixels (..., 2) to unit rays (..., 3)."""
        return self.lens.unproject((pixels - (self.cx, self.cy)) / (self.fx, self.fy))

    def contains(self, pixels: Array, *, margin: float = 0.0) -> Array:
        """Tell which pixels (..., 2) lie in the image, or within `margin` outside it."""
        far = np.array(self.known_size) - 0.5 + margin
        return np.asarray(((pixels >= -0.5 - margin) & (pixels <= far)).all(axis=-1))

    def shows_some_of(self, points: Array) -> bool:
        """Tell whether the lens takes in all of some points (n, 3), and any is in the image."""
        pixels = self.project(points)
        return bool(np.isfinite(pixels).all() and self.contains(pixels).any())

    def pixel_grid(self) -> Array:
        """Return every pixel's coordinates, as height × width × 2."""
        width, height = self.known_size
        return np.asarray(np.dstack(np.meshgrid(np.arange(width), np.arange(height))), float)
