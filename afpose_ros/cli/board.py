"""`afpose board`."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from afpose_core.datasets import load_dataset
from afpose_core.datasets.loading import load_every_split
from afpose_core.drawing.heatmaps import coloured, full_range
from afpose_core.errors import SettingsError
from afpose_core.files.images import write_image
from afpose_core.files.outputs import staged_output
from afpose_core.markers.boards.board_file import write_board
from afpose_core.markers.boards.survey import find_board, marker_density, posed_frames, top_down
from afpose_ros.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_dataset(parser, split=None)
    parser.add_argument("--split", help="default: every labelled frame")
    options.add_out(parser, "FILE.yaml", "the board file; two pictures go beside it")


def run(arguments: Namespace) -> None:
    root, objects, out = arguments.dataset, arguments.objects, arguments.out
    split = arguments.split
    dataset = (
        load_dataset(root, split=split, objects=objects)
        if split
        else load_every_split(root, objects=objects)
    )
    if len(dataset.objects) != 1:
        raise SettingsError("a board is found in one object's frame: choose it with --object")
    posed = posed_frames(dataset.frames, next(iter(dataset.objects)))
    paths = [out, *(out.with_name(f"{out.stem}_{name}.png") for name in ("top_down", "density"))]
    with ExitStack() as stack:
        file, picture, density = (
            stack.enter_context(staged_output(path, overwrite=arguments.overwrite, inputs=[root]))
            for path in paths
        )
        board = find_board(posed)
        write_board(file, board)
        write_image(picture, top_down(board, posed))
        write_image(density, coloured(full_range(marker_density(board, posed))))
    centre = (board.object_from_board.translation * 1000).round(1).tolist()
    print(
        f"{len(board.markers)} markers of {board.marker_side * 1000:.1f} mm on a board of "
        f"{board.size[0] * 1000:.0f} x {board.size[1] * 1000:.0f} mm, centred at {centre} mm"
    )
    print(f"Wrote {', '.join(map(str, paths))}")
