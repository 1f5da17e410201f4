"""The pose node on a live camera."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from afpose_ros.cameras import info_topic_beside
from afpose_ros.nodes.dds import profile_environment

CONFIG = get_package_share_path("afpose_ros") / "config"
ARGUMENTS = (
    ("model", "", "The model's folder"),
    ("image", "/camera/image_raw", "The image topic, raw or compressed"),
    ("camera_info", "", "The CameraInfo topic; empty for the one beside the images"),
    ("depth", "", "The depth topic, raw or compressedDepth; empty for none"),
    ("depth_camera_info", "", "The depth's CameraInfo topic; empty for the one beside it"),
    ("mesh", "", "The object's mesh, for a model that holds none"),
    ("units", "", "The mesh's units: m, cm, mm or in"),
    ("fixed_frame", "", "A TF frame to fuse and publish poses in"),
    ("cameras", "", "Several cameras' namespaces, between commas"),
    ("calibration", "", "A calibration file, to replace CameraInfo"),
    ("object", "", "The object of ~/pose"),
    ("namespace", "", "The node's namespace"),
    ("params_file", str(CONFIG / "pose_node.yaml"), "The node's other parameters"),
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
        "depth/camera_info": given["depth_camera_info"],
    }
    parameters = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in ("model", "calibration", "object", "mesh", "units", "fixed_frame", "cameras")
        if given[name]
    }
    clock = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    return [
        Node(
            package="afpose_ros",
            executable="pose_node",
            namespace=given["namespace"] or None,
            parameters=[given["params_file"], parameters | clock],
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
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in ARGUMENTS),
            *(SetEnvironmentVariable(*pair) for pair in profile_environment().items()),
            OpaqueFunction(function=nodes),
        ]
    )
