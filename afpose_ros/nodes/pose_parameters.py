"""The pose node's parameters."""

from typing import Literal

from afpose_core.inference.estimator import MIN_SCORE
from afpose_core.models.runtimes import Engine, Precision, Runtime
from afpose_core.saliency import Method
from afpose_ros.nodes.parameters import Parameters, parameter


class PoseParameters(Parameters):
    model: str = parameter("", "The model's folder", live=True)
    object: str = parameter("", "The object of ~/pose; empty for the model's first", live=True)
    min_score: float = parameter(MIN_SCORE, "The lowest score to publish", live=True, gt=0, le=1)
    track: bool = parameter(True, "Refine from the last pose instead of detecting", live=True)
    calibration: str = parameter("", "A calibration file or fx,fy,cx,cy, to replace camera_info")
    transport: Literal["auto", "raw", "compressed"] = parameter("auto", "Which image topic to use")
    rectified: Literal["auto"] | bool = parameter("auto", "Whether images are undistorted already")
    max_megapixels: float = parameter(36.0, "Larger images are refused unread", gt=0, le=64)
    publish_tf: bool = parameter(False, "Publish /tf; needs tf2_msgs")
    publish_detections: bool = parameter(False, "Publish ~/detections; needs vision_msgs")
    frame_prefix: str = parameter("", "What TF frames start with; empty for the node's name and /")
    saliency_method: Method = parameter("grad-cam", "How saliency maps are made", live=True)
    saliency_rate: float = parameter(4.0, "The most maps a second; 0 for none", live=True, ge=0)
    engine: Engine = parameter("openvino", "What runs the networks; tensorflow uses a GPU")
    precision: Precision = parameter("auto", "auto is bfloat16 on a CPU that has it")
    threads: int = parameter(0, "The most threads for the networks; 0 for all cores", ge=0, le=1024)
    autostart: bool = parameter(True, "Configure and activate without a lifecycle manager")

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.engine, self.precision, self.threads)
