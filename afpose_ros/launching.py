"""What the launch files share. Only `ros2 launch` imports this."""

from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from afpose_ros.parameters.declaration import Parameters


def launch_arguments(kind: type[Parameters]) -> list[Any]:
    """Declare an argument for each of a node's parameters. An empty one is not passed on."""
    return [
        DeclareLaunchArgument(name, default_value="", description=declaration.explanation)
        for name, declaration in kind.declarations().items()
    ]


def given_parameters(context: Any, kind: type[Parameters]) -> dict[str, Any]:
    return {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in kind.declarations()
        if context.launch_configurations[name]
    }


def job_launch(executable: str, kind: type[Parameters]) -> Any:
    def node(context: Any) -> list[Any]:
        return [
            Node(
                package="afpose_ros",
                executable=executable,
                parameters=[given_parameters(context, kind)],
                output="screen",
                # Live scoring writes its report after Ctrl-C, so give it time.
                sigterm_timeout="120",
            )
        ]

    return LaunchDescription([*launch_arguments(kind), OpaqueFunction(function=node)])
