"""The pose node on a live camera."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from afpose_ros.launching import given_parameters, launch_arguments
from afpose_ros.nodes.process.dds import profile_environment
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.topics import info_topic_beside

CONFIG = get_package_share_path("afpose_ros") / "config"
ARGUMENTS = (
    ("image", "/camera/image_raw", "The image topic, raw or compressed"),
    ("camera_info", "", "The CameraInfo topic; empty for the one beside the images"),
    ("depth", "", "The depth topic, raw or compressedDepth; empty for none"),
    ("depth_camera_info", "", "The depth's CameraInfo topic; empty for the one beside it"),
    ("points", "", "A PointCloud2 topic, in place of depth"),
    ("namespace", "", "The node's namespace"),
    ("params_file", str(CONFIG / "pose_node.yaml"), "Parameters that no argument sets"),
    ("use_sim_time", "false", "Use the /clock topic"),
    ("rviz", "false", "Open RViz"),
    ("frame", "camera_optical_frame", "RViz's frame with no fixed_frame: the images' frame_id"),
)


def nodes(context):
    given = context.launch_configurations
    topics = {
        "image": given["image"],
        "camera_info": given["camera_info"] or info_topic_beside(given["image"]),
        "depth": given["depth"],
        "points": given["points"],
        "depth/camera_info": given["depth_camera_info"],
    }
    clock = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    return [
        Node(
            package="afpose_ros",
            executable="pose_node",
            namespace=given["namespace"] or None,
            parameters=[given["params_file"], given_parameters(context, PoseParameters) | clock],
            remappings=[(name, topic) for name, topic in topics.items() if topic],
            output="screen",
            on_exit=Shutdown(),
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"] or None,
            arguments=[
                "-d",
                str(CONFIG / "afpose.rviz"),
                "-f",
                given["fixed_frame"] or given["frame"],
            ],
            parameters=[clock],
            condition=IfCondition(LaunchConfiguration("rviz")),
        ),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            *launch_arguments(PoseParameters),
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS),
            *(SetEnvironmentVariable(*pair) for pair in profile_environment().items()),
            OpaqueFunction(function=nodes),
        ]
    )
