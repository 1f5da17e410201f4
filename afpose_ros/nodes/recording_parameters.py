"""The parameters of the nodes that work on a recording."""

from pathlib import Path
from typing import Literal

from afpose_ros.bags.topics import TOLERANCE_SECONDS, Sources
from afpose_ros.cameras import CameraOptions
from afpose_ros.nodes.parameters import Parameters, parameter


class RecordingParameters(Parameters):
    bag: str = parameter("", "The bag, or a dataset's folder")
    out: str = parameter("", "Where the result goes")
    overwrite: bool = parameter(False, "Replace the result if it exists")
    object: str = parameter("", "The object's name or id")
    mesh: str = parameter("", "The object's mesh")
    units: Literal["", "m", "cm", "mm", "in"] = parameter("", "The mesh's units")
    image_topic: str = parameter("", "The camera's images; empty to find them by type")
    camera_info_topic: str = parameter("", "The camera's CameraInfo; empty to find it by type")
    calibration: str = parameter("", "A calibration file or fx,fy,cx,cy, to replace CameraInfo")
    rectified: Literal["auto"] | bool = parameter("auto", "Whether images are undistorted already")
    optical_frame: str = parameter("", "The optical frame, if the images' headers name another")
    truth_topic: str = parameter("", "True poses as PoseStamped; empty to find them by type")
    truth_frame: str = parameter("", "The object's true TF frame, instead of a topic")
    tolerance: float = parameter(TOLERANCE_SECONDS, "How far apart stamps may be, in seconds", ge=0)

    def as_sources(self) -> Sources:
        rectified = None if self.rectified == "auto" else self.rectified
        return Sources(
            image_topic=self.image_topic or None,
            camera_info_topic=self.camera_info_topic or None,
            camera=CameraOptions(self.calibration or None, rectified, self.optical_frame or None),
            truth_topics=self.truth_topic.replace(",", " ").split(),
            truth_frames=self.truth_frame.replace(",", " ").split(),
            tolerance=self.tolerance,
        )


def optional_path(text: str) -> Path | None:
    return Path(text).expanduser() if text else None
