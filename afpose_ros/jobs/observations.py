"""A bag's frames as observations, for the jobs that go through a recording several times."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from afpose_core.errors import CameraError, ImageError, TransformError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.observation import Observation, ReadFrame
from afpose_ros.bags.playback import Playback, PlayedFrame
from afpose_ros.frames import read_frame

logger = logging.getLogger(__name__)


@dataclass
class BagObservations:
    """A frame that TF cannot place is still read. Each kind of fault is told once."""

    playback: Playback
    fixed_frame: str
    faults: set[str] = field(default_factory=set)

    @property
    def has_depth(self) -> bool:
        return any(one.depth for one in self.playback.cameras.values())

    def play(self) -> Iterator[tuple[int, ReadFrame]]:
        for played in self.playback.frames():
            yield played.number, partial(self._read, played)

    def calibration_fingerprint(self) -> str:
        """Digest the cameras as they are read, since options may name files that describe them."""
        for _, read in self.play():
            if seen := read():
                depth = seen.depth and (seen.depth.camera, seen.depth.colour_from_depth)
                return fingerprint(seen.camera, depth)
        return ""

    def _read(self, played: PlayedFrame) -> Observation | None:
        transforms = self.playback.transforms
        try:
            try:
                frame = read_frame(played.require(), transforms, fixed_frame=self.fixed_frame)
            except TransformError:
                frame = read_frame(played.require(), transforms)
        except (ImageError, CameraError) as error:
            self._warn_once(played.name, str(error))
            return None
        if frame.depth_fault:
            self._warn_once(f"The depth of {played.name}", frame.depth_fault)
        return frame.observation

    def _warn_once(self, what: str, fault: str) -> None:
        if fault not in self.faults:
            self.faults.add(fault)
            logger.warning("%s is left out, with any like it: %s", what, fault)
