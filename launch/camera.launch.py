"""The pose node on a live camera."""

import os

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = get_package_share_path("afpose_ros") / "config"
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
ARGUMENTS = (
    ("model", "", "The model's folder"),
    ("image", "/camera/image_raw", "The image topic, raw or compressed"),
    ("camera_info", "", "The CameraInfo topic; empty for the one beside the images"),
    ("calibration", "", "A calibration file, to replace CameraInfo"),
    ("object", "", "The object of ~/pose"),
    ("namespace", "", "The node's namespace"),
    ("params_file", str(CONFIG / "pose_node.yaml"), "The node's other parameters"),
    ("use_sim_time", "false", "Use the /clock topic"),
    ("rviz", "false", "Open RViz"),
    ("frame", "camera_optical_frame", "RViz's fixed frame: the images' frame_id"),
)


def nodes(context):
    given = context.launch_configurations
    beside = given["image"].removesuffix("/compressed").rpartition("/")
    info = given["camera_info"] or f"{beside[0]}{beside[1]}camera_info"
    parameters = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in ("model", "calibration", "object")
        if given[name]
    }
    clock = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    return [
        Node(
            package="afpose_ros",
            executable="pose_node",
            namespace=given["namespace"] or None,
            parameters=[given["params_file"], parameters | clock],
            remappings=[("image", given["image"]), ("camera_info", info)],
            output="screen",
            on_exit=Shutdown(),
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"] or None,
            arguments=["-d", str(CONFIG / "afpose.rviz"), "-f", given["frame"]],
            parameters=[clock],
            condition=IfCondition(LaunchConfiguration("rviz")),
        ),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS),
            SetEnvironmentVariable(PROFILE, os.environ.get(PROFILE, str(CONFIG / "fastdds.xml"))),
            OpaqueFunction(function=nodes),
        ]
    )
