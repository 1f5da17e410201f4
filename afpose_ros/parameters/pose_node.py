"""The pose node's parameters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from afpose_core.errors import SettingsError
from afpose_core.saliency import METHODS, Method
from afpose_ros.parameters.declaration import parameter
from afpose_ros.parameters.groups import (
    CameraParameters,
    ModelParameters,
    OutputFrameParameters,
    PickingParameters,
)
from afpose_ros.parameters.values import Choice, Number, words


@dataclass(frozen=True, kw_only=True)
class PoseParameters(PickingParameters, OutputFrameParameters, CameraParameters, ModelParameters):
    object: str = parameter("", "The object of ~/pose; by default the first sought", live=True)
    instance: int = parameter(
        -1, "The instance of ~/pose; -1 lets the node choose", Number(int, -1), live=True
    )
    track: bool = parameter(True, "Refine from the last pose instead of searching", live=True)
    continuous: bool = parameter(
        True, "Estimate on every frame, and not only when ~/locate is called", live=True
    )
    locate_timeout: float = parameter(
        5.0, "How long ~/locate waits for a frame, in seconds", Number(float, 0.01), live=True
    )
    cameras: Sequence[str] = parameter(
        (), "Several cameras' namespaces, each with its own topics", words
    )
    transport: str = parameter(
        "auto",
        "Which image topic to use; auto is raw if anything publishes that",
        Choice("auto", "raw", "compressed"),
    )
    max_megapixels: float = parameter(
        36.0, "A larger image is refused before it is decoded", Number(float, 0.001, 64)
    )
    publish_tf: bool = parameter(False, "Publish /tf; needs tf2_msgs")
    publish_detections: bool = parameter(False, "Publish ~/detections; needs vision_msgs")
    frame_prefix: str = parameter("", "What TF frames start with; by default the node's name and /")
    saliency_method: Method = parameter(
        "grad-cam", "How saliency maps are made", Choice(*METHODS), live=True
    )
    saliency_rate: float = parameter(
        4.0, "The most saliency maps a second; 0 for none", Number(float, 0), live=True
    )
    autostart: bool = parameter(True, "Configure and activate without a lifecycle manager")

    def __post_init__(self) -> None:
        prefixes = self.camera_prefixes
        for prefix in prefixes:
            if not re.fullmatch(r"/?([A-Za-z_]\w*/)*", prefix, re.ASCII):
                raise SettingsError(f"bad parameter cameras: {prefix[:-1]!r} is not a namespace")
        of_one_camera = self.calibration or self.optical_frame or self.camera_pose
        if len(prefixes) > 1 and (of_one_camera or not self.fixed_frame):
            raise SettingsError(
                "several cameras need fixed_frame, and cannot share calibration, optical_frame "
                "or camera_pose"
            )

    @property
    def camera_prefixes(self) -> list[str]:
        return list(dict.fromkeys(f"{name.rstrip('/')}/" for name in self.cameras)) or [""]
