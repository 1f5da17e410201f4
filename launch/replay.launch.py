"""The pose node on a bag that `ros2 bag play` replays. It takes camera.launch.py's arguments."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
    TimerAction,
)
from launch.conditions import evaluate_condition_expression
from launch.substitutions import LaunchConfiguration


def player(context):
    given = context.launch_configurations
    command = ["ros2", "bag", "play", given["bag"], "--clock", "100"]
    command += ["--rate", given["rate"]]
    # `ros2 bag play` refuses a delay of zero.
    if float(given["delay"] or 0) > 0:
        command += ["--delay", given["delay"]]
    if evaluate_condition_expression(context, [LaunchConfiguration("loop")]):
        command.append("--loop")
    finish = TimerAction(period=1.0, actions=[Shutdown(reason="the bag has ended")])
    return [ExecuteProcess(cmd=command, output="screen", on_exit=finish)]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A ROS 2 bag"),
            DeclareLaunchArgument("rate", default_value="1.0", description="The replay's speed"),
            DeclareLaunchArgument("loop", default_value="false", description="Replay for ever"),
            DeclareLaunchArgument("delay", default_value="5", description="Seconds to wait first"),
            IncludeLaunchDescription(
                str(Path(__file__).with_name("camera.launch.py")),
                launch_arguments={"use_sim_time": "true"}.items(),
            ),
            OpaqueFunction(function=player),
        ]
    )
