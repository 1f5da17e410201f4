"""What the commands that take image files share."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from afpose_core.arrays import Image, image_size
from afpose_core.errors import CameraError
from afpose_core.files.calibration import parse_camera
from afpose_core.files.images import encoded_size, read_image, write_image
from afpose_core.files.outputs import staged_output
from afpose_core.geometry import Camera


def each_image(arguments: Namespace) -> Iterator[tuple[Path, Image, Camera]]:
    """Check every file's header and size first, so that a long run does not fail near its end."""
    camera = parse_camera(arguments.camera)
    for path in arguments.images:
        try:
            camera.for_size(encoded_size(path, str(path)))
        except CameraError as error:
            raise CameraError(f"{path}: {error}") from error
    for path in arguments.images:
        image = read_image(path)
        yield path, image, camera.for_size(image_size(image))


@contextmanager
def picture_folder(arguments: Namespace) -> Iterator[Callable[[Path, Image], None]]:
    """Yield a function that saves a picture in `--out`, under a new name like its input's."""
    with ExitStack() as stack:
        if arguments.out:
            inputs = [arguments.model, *arguments.images, Path(arguments.camera)]
            folder = stack.enter_context(
                staged_output(arguments.out, overwrite=arguments.overwrite, inputs=inputs)
            )
            folder.mkdir()

        def save(source: Path, picture: Image) -> None:
            names = (folder / f"{source.stem}{f'_{n}' * (n > 1)}.png" for n in count(1))
            write_image(next(path for path in names if not path.exists()), picture)

        yield save
