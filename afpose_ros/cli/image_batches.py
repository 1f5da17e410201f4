"""What the commands that take image files share."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from afpose_core.arrays import Image
from afpose_core.captures import Capture
from afpose_core.errors import SettingsError
from afpose_core.files.images import write_image
from afpose_core.files.outputs import staged_output
from afpose_core.files.sequences import find_frames
from afpose_core.observation import Observation
from afpose_ros.cameras import read_calibration, read_depth_camera
from afpose_ros.parameters.groups import CameraParameters

RATE = 30


def add_depth_files(parser: Any) -> None:
    parser.add_argument(
        "--depth",
        type=Path,
        metavar="DIR",
        help="depth as PNG, TIFF or .npy files, each with its image's name or number",
    )
    CameraParameters.add_options(parser, "depth_unit", "depth_camera")


def capture(arguments: Namespace, *, needs_depth: bool = False) -> Capture:
    """Return the frames and cameras that a command's options name."""
    given, camera = vars(arguments), CameraParameters.from_arguments(arguments)
    if not camera.calibration:
        raise SettingsError("image files need --camera")
    calibration = read_calibration(camera.calibration, rectified=bool(camera.rectified))
    if given.get("use_depth", True):
        frames = find_frames(arguments.images, given.get("depth"), needs_depth=needs_depth)
    else:
        frames = [one._replace(depth=None) for one in find_frames(arguments.images) if one.image]
        if not frames:
            raise SettingsError("there are only depth files, and --no-depth leaves those out")
    depth_camera = read_depth_camera(camera.depth_camera) if camera.depth_camera else None
    return Capture(frames, calibration, depth_camera, camera.depth_unit)


def each_image(
    arguments: Namespace, *, needs_depth: bool = False
) -> Iterator[tuple[Path, Observation]]:
    """Yield each frame's file and observation. Stamps are those of a 30 Hz stream."""
    for files, seen in capture(arguments, needs_depth=needs_depth).observations(RATE):
        yield files.path, seen


@contextmanager
def picture_folder(arguments: Namespace) -> Iterator[Callable[[Path, Image], None]]:
    """Yield a function that saves a picture in `--out`, under a new name like its input's."""
    with ExitStack() as stack:
        if arguments.out:
            inputs = [arguments.model, *arguments.images]
            folder = stack.enter_context(
                staged_output(arguments.out, overwrite=arguments.overwrite, inputs=inputs)
            )
            folder.mkdir()

        def save(source: Path, picture: Image) -> None:
            names = (folder / f"{source.stem}{f'_{n}' * (n > 1)}.png" for n in count(1))
            write_image(next(path for path in names if not path.exists()), picture)

        yield save
