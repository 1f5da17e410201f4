"""`afpose make-bag`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.datasets import load_dataset
from afpose_core.errors import SettingsError
from afpose_core.files.outputs import staged_output
from afpose_ros.bags.writing import capture_messages, dataset_messages, write_bag
from afpose_ros.cli import image_batches, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images",
        type=Path,
        nargs="+",
        metavar="DATASET_OR_IMAGE",
        help="a Linemod_preprocessed or BOP dataset, or with --camera, images or their folder",
    )
    group = parser.add_argument_group("a dataset")
    options.add_objects(group)
    group.add_argument("--split", default="test", help="default: %(default)s")
    group = parser.add_argument_group("images")
    options.add_camera(group)
    options.add_rectified(group)
    image_batches.add_depth_files(group)
    options.add_out(parser, "BAG", "the bag's folder, or a bare file if it ends in .mcap")
    parser.add_argument(
        "--rate", type=options.number(float, 0.01, 1000), default=10.0, help="frames a second"
    )


def run(arguments: Namespace) -> None:
    if arguments.out.suffix in (".bag", ".db3"):
        raise SettingsError(
            f"make-bag writes MCAP, so {arguments.out} would not open: name a folder, or a file "
            "that ends in .mcap. `rosbags-convert` makes the other kinds from it"
        )
    paths, rate = arguments.images, arguments.rate
    for_images = arguments.camera, arguments.depth, arguments.depth_unit, arguments.depth_camera
    if any(for_images) or len(paths) != 1 or paths[0].is_file():
        capture = image_batches.capture(arguments)
        frames, total = capture_messages(capture, rate), len(capture.frames)
    else:
        dataset = load_dataset(paths[0], split=arguments.split, objects=arguments.objects)
        frames, total = dataset_messages(dataset, rate), len(dataset.frames)
    with staged_output(arguments.out, overwrite=arguments.overwrite, inputs=paths) as staged:
        # The folder's name goes into metadata.yaml, which cannot hold bytes that are not UTF-8.
        name = staged.stem if staged.suffix == ".mcap" else staged.name
        folder = staged.with_name(name.encode(errors="ignore").decode() or "bag")
        topics = write_bag(folder, frames, total)
        (next(folder.glob("*.mcap")) if staged.suffix == ".mcap" else folder).rename(staged)
    print(f"Wrote {total} frames to {arguments.out}, on {', '.join(topics)}")
