"""`afpose export`."""

from argparse import ArgumentParser, Namespace

from afpose_core.files.outputs import staged_output
from afpose_core.models.conversions import export_onnx
from afpose_core.models.storage import SavedModel
from afpose_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_out(parser, "DIR", "the ONNX files and model.json go here")


def run(arguments: Namespace) -> None:
    model = SavedModel.load(arguments.model)
    with staged_output(
        arguments.out, overwrite=arguments.overwrite, inputs=[model.folder]
    ) as staged:
        export_onnx(model, staged)
    print(f"Wrote {', '.join(f'{arguments.out / name}.onnx' for name in model.manifest.networks)}")
