"""What the commands that take image files share."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from afpose_core.arrays import Image
from afpose_core.errors import CameraError, FileFormatError, ImageError, SettingsError
from afpose_core.files.calibration import parse_camera
from afpose_core.files.images import encoded_size, read_depth, read_image, write_image
from afpose_core.files.outputs import staged_output
from afpose_core.observation import Observation, registered_depth

logger = logging.getLogger(__name__)

RATE = 30


def each_image(
    arguments: Namespace, depths: Path | None = None
) -> Iterator[tuple[Path, Observation]]:
    """Check every file's header and size first, so that a long run does not fail near its end.

    An image's depth is the PNG of its stem in `depths`. Stamps are those of a 30 Hz stream.
    """
    if not arguments.camera:
        raise SettingsError("image files need --camera")
    camera = parse_camera(arguments.camera, rectified=bool(arguments.rectified))
    for path in arguments.images:
        try:
            camera.for_size(encoded_size(path, str(path)))
        except CameraError as error:
            raise CameraError(f"{path}: {error}") from error
    partners = {path: depths / f"{path.stem}.png" for path in arguments.images} if depths else {}
    if partners and not any(path.is_file() for path in partners.values()):
        example = next(iter(partners.values())).name
        raise SettingsError(f"{depths} holds no depth for these images, such as {example}")
    for index, path in enumerate(arguments.images):
        observation = Observation.from_image(read_image(path), camera, stamp=index / RATE)
        if partners:
            try:
                depth = registered_depth(read_depth(partners[path]), observation.camera)
                observation = replace(observation, depth=depth)
            except (ImageError, FileFormatError) as error:
                logger.warning("Not using depth for %s: %s", path, error)
        yield path, observation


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
