"""`afpose import-weights`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.files.outputs import staged_output
from afpose_core.models.conversions import LINEMOD_CAMERA, import_weights
from afpose_ros.cameras import read_calibration
from afpose_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("weights", type=Path, metavar="FILE.h5")
    options.add_out(parser, "MODEL", "the model's folder")
    parser.add_argument(
        "--names", type=options.words, default=[], help="the classes in order, between commas"
    )
    options.add_camera(parser)


def run(arguments: Namespace) -> None:
    camera = read_calibration(arguments.camera).camera if arguments.camera else LINEMOD_CAMERA
    with staged_output(
        arguments.out, overwrite=arguments.overwrite, inputs=[arguments.weights]
    ) as staged:
        manifest = import_weights(
            arguments.weights, staged, camera=camera, names=arguments.names
        ).manifest
    if not arguments.camera:
        print(
            "Assuming that it was trained on LineMod's camera. If not, give that one with --camera."
        )
    phi = manifest.model_dump()["detector"]["phi"]
    print(f"Wrote {arguments.out}: phi = {phi}, objects {', '.join(manifest.names)}")
