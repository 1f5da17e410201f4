"""`afpose bench`."""

from argparse import ArgumentParser, Namespace

from afpose_core.errors import SettingsError
from afpose_core.evaluation.benchmark import benchmark
from afpose_core.evaluation.evaluate import dataset_for_model
from afpose_core.files.tables import markdown_table
from afpose_core.hardware import single_threaded_helpers
from afpose_core.models.storage import SavedModel
from afpose_ros.cli import options
from afpose_ros.demo.run import has_ros


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_dataset(parser)
    parser.add_argument(
        "--frames", type=options.number(int, 1), default=60, help="default: %(default)s"
    )
    parser.add_argument(
        "--stream",
        type=options.number(float, 1),
        metavar="SECONDS",
        help="time the node on a 30 Hz stream instead",
    )
    parser.add_argument(
        "--saliency", action="store_true", help="subscribe to Grad-CAM during --stream"
    )
    options.add_json(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    model, runtime = SavedModel.load(arguments.model), options.runtime(arguments)
    model.manifest.require_detector("network to time")
    dataset = dataset_for_model(
        arguments.dataset, model.manifest, split=arguments.split, objects=arguments.objects
    )
    with single_threaded_helpers():
        if arguments.stream is None:
            figures = benchmark(model, dataset, runtime, frames=arguments.frames)
        elif has_ros():
            from afpose_ros.harness.stream_benchmark import benchmark_stream

            frame = dataset.frames[0]
            figures = benchmark_stream(
                model, frame, runtime, seconds=arguments.stream, saliency=arguments.saliency
            )
        else:
            raise SettingsError("--stream needs ROS 2: source it, or install afpose's `ros` extra")
    if arguments.json:
        options.print_json(figures)
    else:
        rows = (
            (key, f"{value:.2f}" if isinstance(value, float) else value)
            for key, value in figures.items()
        )
        print(markdown_table(["Figure", "Value"], rows), end="")
