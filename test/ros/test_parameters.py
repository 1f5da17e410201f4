"""One declaration gives the option, the parameter and the launch argument."""

import ast
import re
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import get_args

import pytest
import yaml

from afpose_core.errors import SettingsError
from afpose_core.markers.inpainters.backends import BACKENDS
from afpose_core.models.runtimes import Engine, Precision, Runtime
from afpose_ros.cli import evaluate, inpaint
from afpose_ros.jobs.estimators import load_estimator, runtime
from afpose_ros.parameters.groups import BackendParameters, ModelParameters
from afpose_ros.parameters.jobs import EvaluateParameters, InpaintParameters
from afpose_ros.parameters.pose_node import PoseParameters
from support import DEMO_MODEL, REPOSITORY

DECLARED = PoseParameters.declarations()


def parser_of(command):
    command.add_arguments(parser := ArgumentParser())
    return parser


def test_the_parameter_file_has_every_default_and_says_which_are_live():
    text = (REPOSITORY / "config" / "pose_node.yaml").read_text()
    defaults = {name: one.ros_default for name, one in DECLARED.items()}
    launched = {"publish_tf": True, "publish_detections": True}
    assert yaml.safe_load(text)["/**/afpose"]["ros__parameters"] == defaults | launched
    assert set(re.findall(r"(\w+): .*# Live", text)) == {n for n, x in DECLARED.items() if x.live}


def test_the_reference_has_every_default_and_says_which_are_live():
    manual = (REPOSITORY / "docs" / "pose-node.md").read_text()
    section = manual.split("# Parameters\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|(.*?)\|", section, re.MULTILINE)
    listed = {name: (yaml.safe_load(x), live.strip() == "yes") for name, x, live in rows}
    assert listed == {
        name: (None if one.ros_default == "" else one.ros_default, one.live)
        for name, one in DECLARED.items()
    }


@pytest.mark.parametrize(
    ("command", "kind", "only_commands"),
    [
        (evaluate, EvaluateParameters, {"paths", "require", "baseline", "scheduler", "workers"}),
        (inpaint, InpaintParameters, set()),
    ],
)
def test_a_node_has_its_commands_options_with_the_same_defaults(command, kind, only_commands):
    given = vars(parser_of(command).parse_args(["in", "--out", "out"]))
    defaults = {one.dest or name: one.default for name, one in kind.declarations().items()}
    assert given.keys() - defaults.keys() == only_commands | {"json"}
    for name in defaults.keys() - {"bag", "model", "out"}:
        assert (() if given[name] == [] else given[name]) == defaults[name], name


def test_an_option_a_parameter_and_a_launch_argument_give_the_same_value():
    words = "in --out out --object 6,7 --camera c.yaml --no-rectified --timeout 5 --copy a --copy b"
    typed = InpaintParameters.from_arguments(parser_of(inpaint).parse_args(words.split()))
    shared = {"bag": "in", "out": "out", "calibration": "c.yaml"}
    from_yaml = {"object": [6, 7], "rectified": False, "timeout": 5, "copy_unchecked": ["a", "b"]}
    as_text = {"object": "6, 7", "rectified": "false", "timeout": "5", "copy_unchecked": "[a, b]"}
    for values in (from_yaml, as_text):
        read = InpaintParameters().with_ros_values(shared | values)
        assert {k: v for k, v in vars(read).items() if v != ()} == {
            k: v for k, v in vars(typed).items() if v != []
        }
    assert (typed.object, typed.out, typed.timeout) == (["6", "7"], Path("out"), 5.0)


@pytest.mark.parametrize("kind", [PoseParameters, EvaluateParameters, InpaintParameters])
def test_the_defaults_that_ros_is_given_read_back(kind):
    defaults = {name: one.ros_default for name, one in kind.declarations().items()}
    assert kind().with_ros_values(defaults) == kind()


def test_a_min_score_of_0_is_the_default_in_a_command_too():
    arguments = parser_of(evaluate).parse_args(["in", "--min-score", "0"])
    arguments.model = DEMO_MODEL
    assert load_estimator(ModelParameters.from_arguments(arguments)).threshold == 0.9


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("min_score", 7, "min_score: '7' is not a number from 0 to 1"),
        ("saliency_rate", float("nan"), "is not a number of at least 0"),
        ("threads", 1.5, "is not a whole number"),
        ("track", "maybe", "is not true or false"),
        ("engine", "onnx", "is not one of: openvino, tensorflow"),
        ("cameras", ["a b"], "'a b' is not a namespace"),
    ],
)
def test_a_bad_value_is_named(name, value, fault):
    with pytest.raises(SettingsError, match=fault):
        PoseParameters().with_ros_values({name: value})


def test_the_choices_are_the_librarys():
    assert DECLARED["engine"].read.choices == get_args(Engine)
    assert DECLARED["precision"].read.choices == get_args(Precision)
    assert BackendParameters.declarations()["backend"].read.choices == BACKENDS
    assert runtime(PoseParameters()) == Runtime()


def test_launch_files_import_no_library_from_the_virtual_environment():
    """`ros2 launch` runs with the system's Python."""
    files = [*REPOSITORY.glob("launch/*.py"), REPOSITORY / "afpose_ros" / "launching.py"]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ours = {name for name in modules if name.startswith("afpose")} - {"afpose_ros.launching"}
    assert len(ours) > 3
    script = f"import {', '.join(ours)}"
    subprocess.run([sys.executable, "-S", "-E", "-c", script], cwd=REPOSITORY, check=True)
