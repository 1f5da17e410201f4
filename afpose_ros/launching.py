"""What the inpaint and evaluate launch files share. Only `ros2 launch` imports this."""

from collections.abc import Mapping
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

RECORDING_ARGUMENTS = {
    "bag": "The bag, or a dataset's folder",
    "out": "Where the result goes",
    "overwrite": "true to replace the result if it exists",
    "object": "The object's name or id",
    "mesh": "The object's mesh",
    "units": "The mesh's units: m, cm, mm or in",
    "image_topic": "The camera's images",
    "camera_info_topic": "The camera's CameraInfo",
    "calibration": "A calibration file, to replace CameraInfo",
    "rectified": "true if the images are undistorted already",
    "optical_frame": "The optical frame, if the images' headers name another",
    "truth_topic": "True poses as PoseStamped",
    "truth_frame": "The object's true TF frame, instead of a topic",
    "tolerance": "How far apart stamps may be, in seconds",
}


def job_launch(executable: str, own_arguments: Mapping[str, str]) -> Any:
    """Start a node with each argument that was given as the parameter of the same name."""
    arguments = RECORDING_ARGUMENTS | dict(own_arguments)

    def node(context: Any) -> list[Any]:
        parameters = {
            name: ParameterValue(LaunchConfiguration(name), value_type=str)
            for name in arguments
            if context.launch_configurations[name]
        }
        # Live scoring writes its report after Ctrl-C, so give it time.
        options = {"output": "screen", "sigterm_timeout": "120"}
        return [
            Node(package="afpose_ros", executable=executable, parameters=[parameters], **options)
        ]

    declared = (
        DeclareLaunchArgument(n, default_value="", description=d) for n, d in arguments.items()
    )
    return LaunchDescription([*declared, OpaqueFunction(function=node)])
