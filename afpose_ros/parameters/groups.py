"""The settings that several commands and nodes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from afpose_core.files.inputs import named_path
from afpose_core.markers.inpainters.options import GeminiOptions
from afpose_ros.parameters.declaration import Parameters, parameter
from afpose_ros.parameters.values import Choice, Number, Numbers, PoseNumbers, boolean, words

if TYPE_CHECKING:
    from afpose_core.inference.picking import Order
    from afpose_core.models.runtimes import Engine, Precision

TOLERANCE_SECONDS = 0.02


@dataclass(frozen=True, kw_only=True)
class MeshParameters(Parameters):
    mesh: Path | None = parameter(
        None, "The object's mesh, if no model holds it", named_path, metavar="FILE", live=True
    )
    units: str | None = parameter(
        None, "The mesh's units: m, cm, mm, in, or the metres in one", live=True
    )


@dataclass(frozen=True, kw_only=True)
class EstimatorParameters(Parameters):
    min_score: float = parameter(
        0.0,
        "The lowest score that is accepted; 0 means 0.9, or 0.5 for a model without a refiner",
        Number(float, 0, 1),
        metavar="SCORE",
        live=True,
    )
    contours: bool = parameter(True, "Fit the mesh's outline to the image when there is no depth")
    engine: "Engine" = parameter(
        "openvino",
        "What runs the networks; tensorflow uses a GPU if there is one",
        Choice("openvino", "tensorflow"),
    )
    precision: "Precision" = parameter(
        "auto",
        "The networks' precision; auto is bfloat16 where that is fast and checked",
        Choice("auto", "float32"),
    )
    threads: int = parameter(
        0, "The most threads to use; 0 for all cores", Number(int, 0, 1024), metavar="N"
    )


@dataclass(frozen=True, kw_only=True)
class ModelParameters(EstimatorParameters, MeshParameters):
    model: Path | None = parameter(None, "The model's folder", named_path, live=True)


@dataclass(frozen=True, kw_only=True)
class CameraParameters(Parameters):
    calibration: str | None = parameter(
        None,
        "A calibration file, a bag, or fx,fy,cx,cy; it replaces any CameraInfo",
        flag="--camera",
        dest="camera",
    )
    rectified: bool | None = parameter(
        None,
        "Whether the images are undistorted already; by default, a topic's name decides",
        boolean,
        unset="auto",
    )
    optical_frame: str | None = parameter(
        None, "The images' optical frame, if their headers name another", metavar="FRAME"
    )
    depth_unit: float | None = parameter(
        None,
        "The metres in one unit of depth; by default 0.001 for integers and 1 for floats",
        Number(float, 1e-7, 10),
        metavar="METRES",
    )
    depth_camera: str | None = parameter(
        None,
        "The calibration and place of depth that is not registered to the images; it replaces "
        "the depth's CameraInfo and TF",
        metavar="FILE",
    )


@dataclass(frozen=True, kw_only=True)
class FixedFrameParameters(Parameters):
    fixed_frame: str = parameter(
        "", "A TF frame that stands still; poses are fused and given in it", metavar="FRAME"
    )


@dataclass(frozen=True, kw_only=True)
class OutputFrameParameters(FixedFrameParameters):
    camera_pose: Sequence[float] = parameter(
        (),
        "A fixed camera's optical frame in the robot's frame, in metres; it replaces TF",
        PoseNumbers(),
    )


@dataclass(frozen=True, kw_only=True)
class PickingParameters(Parameters):
    only: Sequence[str] = parameter(
        (), "The objects to seek; by default all of the model's", words, metavar="NAME", live=True
    )
    region: Sequence[float] = parameter(
        (),
        "Seek only objects whose centre is in this box: two corners in the poses' frame, in metres",
        Numbers("X0,Y0,Z0,X1,Y1,Z1"),
        live=True,
    )
    order: "Order" = parameter(
        "score",
        "What comes first: the best score, or the highest part that nothing lies on",
        Choice("score", "top"),
        live=True,
    )


@dataclass(frozen=True, kw_only=True)
class RecordingParameters(CameraParameters):
    """Where a bag's camera and true poses are. A topic that is not named is found by its type."""

    image_topic: str | None = parameter(None, "The camera's images", metavar="TOPIC")
    camera_info_topic: str | None = parameter(None, "The camera's CameraInfo", metavar="TOPIC")
    truth_topic: Sequence[str] = parameter(
        (), "True poses as PoseStamped, one topic for each instance", words, metavar="TOPIC"
    )
    truth_frame: Sequence[str] = parameter(
        (), "True poses in TF, one frame for each instance", words, metavar="FRAME"
    )
    tolerance: float = parameter(
        TOLERANCE_SECONDS,
        "How far a pose's stamp may be from a frame's, in seconds",
        Number(float, 0),
        metavar="SECONDS",
    )


@dataclass(frozen=True, kw_only=True)
class SourceParameters(RecordingParameters, FixedFrameParameters):
    """Everything that can be read from a bag."""

    depth: bool = parameter(False, "Use the depth images too", dest="use_depth")
    depth_topic: str | None = parameter(
        None, "The depth images; by default, found by their encoding", metavar="TOPIC"
    )
    estimate_topic: str | None = parameter(
        None, "Score the poses on this topic, and run no model", metavar="TOPIC"
    )
    complete_truth: bool | None = parameter(
        None, "Whether every instance in view has a true pose; by default it has", boolean
    )


@dataclass(frozen=True, kw_only=True)
class JobParameters(Parameters):
    """The input and the output of a job on a dataset or a bag."""

    bag: Path | None = parameter(None, "The bag, or a dataset's folder", named_path)
    object: Sequence[str] = parameter(
        (),
        "An object's id or name, or several between commas",
        words,
        dest="objects",
        metavar="OBJECT",
    )
    out: Path | None = parameter(None, "Where the result goes", named_path)
    overwrite: bool = parameter(False, "Replace the output if it exists")


@dataclass(frozen=True, kw_only=True)
class BackendParameters(Parameters):
    backend: str = parameter(
        "local", "What removes markers; gemini sends frames to Google", Choice("local", "gemini")
    )
    gemini_model: str = parameter(GeminiOptions.model, "The Gemini model", metavar="NAME")
    concurrency: int = parameter(
        GeminiOptions.concurrency, "How many Gemini requests at once", Number(int, 1, 64)
    )
    max_requests: int = parameter(
        int(GeminiOptions.max_requests),
        "Stop after this many Gemini requests; -1 for no limit",
        Number(int, -1),
    )
    timeout: float = parameter(
        GeminiOptions.timeout_seconds,
        "How long a Gemini request may take, in seconds",
        Number(float, 0.01),
        metavar="SECONDS",
    )
