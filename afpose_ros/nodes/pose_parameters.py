"""The pose node's parameters."""

import re
from typing import Literal, Self

from pydantic import model_validator

from afpose_core.models.runtimes import Engine, Precision, Runtime
from afpose_core.saliency import Method
from afpose_ros.cameras import CameraOptions
from afpose_ros.nodes.parameters import Parameters, parameter


class PoseParameters(Parameters):
    model: str = parameter("", "The model's folder", live=True)
    object: str = parameter("", "The object of ~/pose; empty for the model's first", live=True)
    instance: int = parameter(-1, "The instance of ~/pose; -1 to keep to one", live=True, ge=-1)
    min_score: float = parameter(0.0, "The lowest score; 0 for the default", live=True, ge=0, le=1)
    mesh: str = parameter("", "The mesh of `object`, for a model that holds none", live=True)
    units: Literal["", "m", "cm", "mm", "in"] = parameter("", "The mesh's units", live=True)
    contours: bool = parameter(True, "Fit the mesh's outline when there is no depth")
    fixed_frame: str = parameter("", "A TF frame to fuse and publish poses in")
    cameras: list[str] | str = parameter("", "Namespaces, each with image, camera_info and depth")
    track: bool = parameter(True, "Refine from the last pose instead of detecting", live=True)
    calibration: str = parameter("", "A calibration file or fx,fy,cx,cy, to replace camera_info")
    transport: Literal["auto", "raw", "compressed"] = parameter("auto", "Which image topic to use")
    rectified: Literal["auto"] | bool = parameter("auto", "Whether images are undistorted already")
    optical_frame: str = parameter("", "The optical frame, if the images' headers name another")
    max_megapixels: float = parameter(36.0, "Larger images are refused unread", gt=0, le=64)
    publish_tf: bool = parameter(False, "Publish /tf; needs tf2_msgs")
    publish_detections: bool = parameter(False, "Publish ~/detections; needs vision_msgs")
    frame_prefix: str = parameter("", "What TF frames start with; empty for the node's name and /")
    saliency_method: Method = parameter("grad-cam", "How saliency maps are made", live=True)
    saliency_rate: float = parameter(4.0, "The most maps a second; 0 for none", live=True, ge=0)
    engine: Engine = parameter("openvino", "What runs the networks; tensorflow uses a GPU")
    precision: Precision = parameter("auto", "auto is bfloat16 where that is fast and checked")
    threads: int = parameter(0, "The most threads for the networks; 0 for all cores", ge=0, le=1024)
    autostart: bool = parameter(True, "Configure and activate without a lifecycle manager")

    @model_validator(mode="after")
    def _cameras_can_be_joined(self) -> Self:
        prefixes = self.camera_prefixes
        if bad := [
            p[:-1] for p in prefixes if not re.fullmatch(r"/?([A-Za-z_]\w*/)*", p, re.ASCII)
        ]:
            raise ValueError(f"cameras: {bad[0]!r} is not a namespace")
        if len(prefixes) > 1 and (self.calibration or self.optical_frame or not self.fixed_frame):
            raise ValueError(
                "cameras: several need fixed_frame, and cannot share calibration or optical_frame"
            )
        return self

    @property
    def camera_prefixes(self) -> list[str]:
        given = self.cameras if isinstance(self.cameras, str) else ",".join(self.cameras)
        names = given.replace(",", " ").split()
        return list(dict.fromkeys(f"{name.rstrip('/')}/" for name in names)) or [""]

    @property
    def camera_options(self) -> CameraOptions:
        rectified = None if self.rectified == "auto" else self.rectified
        return CameraOptions(self.calibration or None, rectified, self.optical_frame or None)

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.engine, self.precision, self.threads)
