"""Observations from image and depth files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from afpose_core.arrays import image_size
from afpose_core.errors import CameraError, FileFormatError, ImageError
from afpose_core.files.calibration import Calibration
from afpose_core.files.depth_images import depth_size, read_depth_values
from afpose_core.files.depth_units import in_metres
from afpose_core.files.images import encoded_size, read_image
from afpose_core.files.sequences import FrameFiles
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation, registered_depth

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture:
    """Frames on disk, and their cameras. Without `depth_camera`, depth is registered to colour."""

    frames: Sequence[FrameFiles]
    calibration: Calibration
    depth_camera: Calibration | None = None
    depth_unit: float | None = None

    def observations(self, rate: float) -> Iterator[tuple[FrameFiles, Observation]]:
        """Check every frame's size first, so that a long run does not fail near its end."""
        for frame in self.frames:
            if frame.image:
                _fitted(self.calibration.camera, encoded_size(frame.image, str(frame.image)), frame)
            else:
                _fitted(self._own_camera, depth_size(frame.path), frame)
        has_depth = any(frame.depth for frame in self.frames)
        for index, frame in enumerate(self.frames):
            if frame.image is None:
                yield frame, Observation.from_depth(self._depth(frame.path), stamp=index / rate)
                continue
            image = read_image(frame.image)
            seen = Observation.from_image(image, self.calibration.camera, stamp=index / rate)
            try:
                if frame.depth:
                    seen = replace(seen, depth=self._depth(frame.depth, seen.camera))
                elif has_depth:
                    raise FileFormatError("no depth file has its name or its number")
            except (ImageError, FileFormatError) as error:
                logger.warning("Not using depth for %s: %s", frame.image, error)
            yield frame, seen

    @property
    def _own_camera(self) -> Camera:
        return (self.depth_camera or self.calibration).camera

    def _depth(self, path: Path, colour: Camera | None = None) -> DepthImage:
        values = read_depth_values(path)
        stated = (self.depth_camera and self.depth_camera.depth_unit) or self.calibration.depth_unit
        metres, unit = in_metres(
            values, self.depth_unit or (None if values.dtype.kind == "f" else stated)
        )
        if colour and not self.depth_camera:
            return replace(registered_depth(metres, colour), unit=unit)
        place = self.depth_camera.place() if colour and self.depth_camera else Pose.identity()
        camera = _fitted(self._own_camera, image_size(metres), FrameFiles(None, path))
        return DepthImage(metres, camera, place, unit=unit)


def _fitted(camera: Camera, size: tuple[int, int], frame: FrameFiles) -> Camera:
    try:
        return camera.for_size(size)
    except CameraError as error:
        raise CameraError(f"{frame.path}: {error}") from error
