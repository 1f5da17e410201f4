"""`afpose make-bag`."""

from argparse import ArgumentParser, Namespace

from afpose_core.datasets import load_dataset
from afpose_core.errors import SettingsError
from afpose_core.files.outputs import staged_output
from afpose_ros.bags.writing import write_bag
from afpose_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_dataset(parser)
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
    dataset = load_dataset(arguments.dataset, split=arguments.split, objects=arguments.objects)
    with staged_output(
        arguments.out, overwrite=arguments.overwrite, inputs=[dataset.root]
    ) as staged:
        # The folder's name goes into metadata.yaml, which cannot hold bytes that are not UTF-8.
        name = staged.stem if staged.suffix == ".mcap" else staged.name
        folder = staged.with_name(name.encode(errors="ignore").decode() or "bag")
        topics = write_bag(dataset, folder, rate=arguments.rate)
        (next(folder.glob("*.mcap")) if staged.suffix == ".mcap" else folder).rename(staged)
    print(f"Wrote {len(dataset.frames)} frames to {arguments.out}, on {', '.join(topics)}")
