"""Choosing a subcommand, and turning a user's mistake into one line."""

import argparse
import gc
import importlib
import io
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from afpose_core.errors import AfposeError
from afpose_core.files.inputs import guarding_inputs, named_path

USER_ERROR, INTERRUPTED = 2, 130
COMMANDS = {
    "demo": "stream a rendered part through the pose node, and write an animation",
    "predict": "estimate poses in image files or a bag",
    "train": "train a model from meshes, with or without recordings, or from a dataset",
    "scan": "make a mesh from a bag of an RGB-D camera that moves around an object",
    "import-mesh": "make a model that needs depth, and no training, from meshes",
    "import-weights": "make a model from an .h5 file of EfficientPose's authors",
    "evaluate": "score a model, or recorded poses, on a dataset or a bag",
    "make-bag": "write a dataset as a bag with images, CameraInfo and true poses",
    "make-dataset": "turn a bag with true poses into a training set",
    "label": "turn a bag with no true poses into a training set",
    "explain": "draw where a model looked, or where a frame agrees with a mesh",
    "board": "find a dataset's marker board",
    "inpaint": "remove the markers from a dataset or a bag",
    "audit": "test whether a model reads the object or the scene",
    "study": "train with and without markers, and test each model on both",
    "export": "write a model's networks as ONNX",
    "bench": "time a model",
}
NETWORK_BOUND = ("predict", "evaluate", "label", "explain", "audit", "bench", "demo")


def main(argv: Sequence[str]) -> int:
    return _run(_parse(list(argv)))


def executable() -> int:
    """Do what `main` does, in a process that ends with it.

    Searching the libraries' objects for garbage, while they load and again at exit, would add half
    a second to every command.
    """
    gc.disable()
    arguments = _parse(sys.argv[1:])
    gc.freeze()
    gc.enable()
    status = _run(arguments)
    gc.freeze()
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be valid in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="afpose", description="Markerless 6-DoF object pose from a camera."
    )
    parser.add_argument("--version", action="version", version=f"afpose {version('afpose_ros')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        # Only the chosen command's module is imported, which keeps the others' libraries out.
        if words[:1] == [name]:
            module = importlib.import_module(f"afpose_ros.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            # Before Python 3.13, argparse takes a list such as -0.2,0.1 for an unknown option.
            command._negative_number_matcher = re.compile(r"-\.?\d")
            command.set_defaults(run=module.run, is_network_bound=name in NETWORK_BOUND)
    return parser.parse_args(words)


def _run(arguments: argparse.Namespace) -> int:
    libraries = [logging.getLogger(name) for name in ("afpose_core", "afpose_ros")]
    handler = logging.StreamHandler()
    for library in libraries:
        library.addHandler(handler)
        library.setLevel(logging.INFO)
        library.propagate = False
    try:
        with guarding_inputs(_inputs(arguments)), ExitStack() as stack:
            if arguments.is_network_bound:
                from afpose_core.hardware import single_threaded_helpers

                stack.enter_context(single_threaded_helpers())
            return int(arguments.run(arguments) or 0)
    except (AfposeError, OSError) as error:
        print(f"afpose: error: {' '.join(str(error).split())}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        print("afpose: interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        for library in libraries:
            library.removeHandler(handler)
            library.propagate = True


def _inputs(arguments: argparse.Namespace) -> Iterator[Path]:
    """Yield every path on the command line but `--out`, whether or not the command opens it."""
    values = [value for name, value in vars(arguments).items() if name != "out"]
    if camera := getattr(arguments, "camera", None):
        values.append(named_path(camera))
    for value in values:
        if isinstance(value, Path):
            yield value
        elif isinstance(value, list | tuple):
            values.extend(value)
