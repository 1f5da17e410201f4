"""The settings of `evaluate` and `inpaint`, each of which is both a command and a node."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from afpose_core.files.inputs import named_path
from afpose_ros.parameters.declaration import parameter
from afpose_ros.parameters.groups import (
    BackendParameters,
    JobParameters,
    MeshParameters,
    ModelParameters,
    RecordingParameters,
    SourceParameters,
)
from afpose_ros.parameters.values import words


@dataclass(frozen=True, kw_only=True)
class EvaluateParameters(SourceParameters, ModelParameters, JobParameters):
    split: str = parameter("test", "A dataset's split")
    symmetry: Sequence[str] = parameter(
        (), "The mesh's symmetries, such as z or x:2,y:2; by default the model's, or none", words
    )
    use_mesh: bool = parameter(True, "Give the model a mesh", flag="--no-mesh")
    track: bool = parameter(False, "Track through the frames, as the pose node does")
    use_truth: bool = parameter(
        True, "Read true poses; without them, only stability is reported", flag="--no-truth"
    )
    targets: Path | None = parameter(
        None, "The BOP file that lists what to find", named_path, metavar="FILE"
    )


@dataclass(frozen=True, kw_only=True)
class InpaintParameters(BackendParameters, RecordingParameters, MeshParameters, JobParameters):
    board: Path | None = parameter(
        None,
        "A printed board's description, or a file from afpose board; by default it is found",
        named_path,
        metavar="FILE",
    )
    topics: Sequence[str] = parameter(
        (), "The image topics to clean; by default all", words, flag="--topic", metavar="TOPIC"
    )
    copy_unchecked: Sequence[str] = parameter(
        (), "A bag's topics or files to keep as they are", words, flag="--copy", metavar="NAME"
    )
    leave_out: Sequence[str] = parameter(
        (), "A bag's topics or files to leave out", words, metavar="NAME"
    )
    dry_run: bool = parameter(False, "Only count the frames and requests")
