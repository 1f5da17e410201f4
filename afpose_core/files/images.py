"""Image files."""

import io
import struct
import warnings
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import PIL.Image
from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH, ImageFileDirectory_v2

from afpose_core.arrays import Array, Image, Mask, Size
from afpose_core.errors import ImageError, OutputError
from afpose_core.files.depth_units import MILLIMETRE
from afpose_core.files.documents import reading
from afpose_core.files.inputs import note_input
from afpose_core.files.jpeg import START, decode_jpeg
from afpose_core.files.sensors import as_eight_bits, check_not_mosaic, white_level

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
MAX_PIXELS = 64_000_000
AS_RGB = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
# OpenCV 4.11 scrambles a 16-bit TIFF that it is asked for as RGB.
AS_DEEP_BGR = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION


def check_size(size: Size, name: str, limit: int = MAX_PIXELS) -> None:
    if not 0 < size[0] * size[1] <= limit:
        raise ImageError(
            f"{name} is {size[0]} x {size[1]}: afpose takes images of 1 pixel to "
            f"{limit / 1e6:g} megapixels"
        )


def encoded_size(source: Path | io.BytesIO, name: str) -> Size:
    """Return an encoded image's size from its header alone, and refuse one past the limit."""
    if isinstance(source, Path):
        note_input(source)
    try:
        with source.open("rb") if isinstance(source, Path) else source as file:
            size = _header_size(file)
    except (PIL.UnidentifiedImageError, KeyError, SyntaxError, struct.error) as error:
        raise ImageError(f"{name} is not an image, or is damaged") from error
    except (OSError, TypeError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise ImageError(f"cannot read {name}: {error}") from error
    check_size(size, name)
    return size


def _header_size(file: BinaryIO) -> Size:
    if not (start := file.read(8)).startswith((b"II*\0", b"MM\0*")):
        return PIL.Image.open(file).size
    # Pillow does not open a TIFF of 64-bit floats, which is how NumPy's depth is often saved.
    tags = ImageFileDirectory_v2(start)
    file.seek(tags.next)
    with warnings.catch_warnings(action="ignore"):
        tags.load(file)
    return int(tags[IMAGEWIDTH]), int(tags[IMAGELENGTH])


def decode_pixels(data: bytes, name: str, flags: int) -> Array:
    """Decode an image, and refuse a damaged one.

    `flags` are OpenCV's: `IMREAD_UNCHANGED`, which gives colour in its order, or `AS_RGB`.
    Either keeps 16 bits.
    """
    encoded_size(io.BytesIO(data), name)
    if data.startswith(START):
        try:
            return decode_jpeg(data, rgb=flags == AS_RGB)
        except ValueError as error:
            raise ImageError(f"{name} is truncated or damaged ({error})") from error
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), AS_DEEP_BGR if flags == AS_RGB else flags)
    if pixels is None:
        raise ImageError(f"{name} is truncated or damaged")
    if flags != AS_RGB:
        return pixels
    check_unsigned(pixels, name)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def read_image(path: Path) -> Image:
    """Read the pixels as stored. EXIF orientation is ignored: calibration is in sensor order."""
    pixels = read_pixels(path, AS_RGB)
    check_not_mosaic(pixels, str(path))
    return as_eight_bits(pixels, white_level(pixels))


def check_unsigned(pixels: Array, name: str) -> None:
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"{name} holds {pixels.dtype} values: afpose reads 8 or 16 unsigned bits")


def read_mask(path: Path) -> Mask:
    return np.asarray(read_pixels(path, AS_RGB).any(axis=2))


def read_pixels(path: Path, flags: int) -> Array:
    with reading(path):
        data = path.read_bytes()
    return decode_pixels(data, str(path), flags)


def as_millimetres(depth: Array) -> Array:
    """Return depth in metres as `uint16`. What that cannot hold becomes 0, which is no reading."""
    counts = np.round(depth / MILLIMETRE)
    return np.where((counts > 0) & (counts < 2**16), counts, 0).astype(np.uint16)


def write_image(path: Path, image: Image) -> None:
    """Write an RGB or single-channel image in the format that the suffix names."""
    pixels = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    # OpenCV is not given the path: it crashes on a name that is not UTF-8.
    is_encoded, data = cv2.imencode(path.suffix, pixels)
    if not is_encoded:
        raise OutputError(f"cannot encode {path}")
    try:
        path.write_bytes(data.tobytes())
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error


def encode_png(image: Image) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
