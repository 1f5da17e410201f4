"""The pixels of `sensor_msgs/Image` and `CompressedImage`, from rclpy or from a bag.

This uses OpenCV directly. cv_bridge cannot be imported without ROS, and its pip build refuses YUV
and 16-bit images and silently misreads padded rows.
"""

import io
import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.errors import ImageError
from afpose_core.files.images import (
    MAX_PIXELS,
    check_size,
    check_unsigned,
    decode_pixels,
    encoded_size,
)
from afpose_core.files.sensors import (
    as_eight_bits,
    check_not_mosaic,
    is_grey,
    looks_like_mosaic,
    white_level,
)

JPEG_QUALITY = 95
# What is left of a 12- or 14-bit white in the top 8 bits of 16, with JPEG's ringing.
TWELVE_BIT_REMAINS, FOURTEEN_BIT_REMAINS = 20, 70
# BT.601 in its studio range, as in OpenCV's other YUV layouts.
YUV_FROM_RGB = np.array(
    [[0.2568, 0.5041, 0.0979, 16], [-0.1482, -0.291, 0.4392, 128], [0.4392, -0.3678, -0.0714, 128]]
)
RGB_FROM_YUV = np.linalg.inv(np.vstack([YUV_FROM_RGB, [0, 0, 0, 1]]))[:3]

# Each layout's channels, and OpenCV's names for it when converting to RGB and back.
LAYOUTS = {
    "rgb": (3, "", ""),
    "bgr": (3, "BGR2RGB", "RGB2BGR"),
    "rgba": (4, "RGBA2RGB", "RGB2RGBA"),
    "bgra": (4, "BGRA2RGB", "RGB2BGRA"),
    "mono": (1, "GRAY2RGB", "RGB2GRAY"),
    "uyvy": (2, "YUV2RGB_UYVY", "RGB2YUV_UYVY"),
    "yuyv": (2, "YUV2RGB_YUYV", "RGB2YUV_YUYV"),
    "nv12": (1, "YUV2RGB_NV12", "RGB2YUV_I420"),
    "nv21": (1, "YUV2RGB_NV21", "RGB2YUV_YV12"),
    "nv24": (1, "", ""),
    **{f"bayer_{p}": (1, f"Bayer{p.upper()}2RGB", "") for p in ("rggb", "bggr", "gbrg", "grbg")},
}
ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc3": "bgr16",
    "16uc4": "bgra16",
}


class _Stored(NamedTuple):
    """Pixels as a message holds them, their layout, and the value of white."""

    pixels: Array
    layout: str
    white: int


def is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def is_depth(message: Any) -> bool:
    """Tell whether an image has one of depth's encodings, as some intensity images have too."""
    kind = message.format if is_compressed(message) else message.encoding
    return bool(re.search(r"16[US]C1|32[FS]C1|64FC1|compressedDepth", kind, re.IGNORECASE))


def decode_image(message: Any, *, max_pixels: int = MAX_PIXELS) -> Image:
    """Return a message's picture as RGB `uint8`. Its size is checked before it is decoded."""
    return _to_rgb(_stored(message, max_pixels))


def repainted_data(message: Any, image: Image) -> bytes:
    """Return new `data` for a message, in its own encoding. Unchanged pixels keep their values."""
    pixels, layout, white = stored = _stored(message, MAX_PIXELS)
    old, new = (_from_rgb(one, layout, white) for one in (_to_rgb(stored), image))
    merged = np.where(old == new, pixels, new).astype(pixels.dtype)
    if is_compressed(message):
        suffixes = {b"\xff\xd8": ".jpg", b"II": ".tiff", b"MM": ".tiff"}
        suffix = suffixes.get(bytes(message.data[:2]), ".png")
        options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix == ".jpg" else []
        return cv2.imencode(suffix, merged, options)[1].tobytes()
    data = np.frombuffer(message.data, np.uint8).copy()
    parts = np.dsplit(merged, [1]) if layout == "nv24" else [merged]
    for plane, values in zip(_planes(message, data), parts, strict=True):
        plane[...] = values
    return data.tobytes()


def _stored(message: Any, max_pixels: int) -> _Stored:
    if is_depth(message):
        kind = message.format if is_compressed(message) else message.encoding
        raise ImageError(f"this is a depth image ({kind}): afpose needs the colour or mono topic")
    if is_compressed(message):
        return _decompressed(message, max_pixels)
    check_size((message.width, message.height), "the image", max_pixels)
    planes = _planes(message, np.frombuffer(message.data, np.uint8))
    pixels = np.dstack(planes) if planes[1:] else planes[0]
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    layout, bits = _parse(message.encoding)
    if layout == "mono":
        check_not_mosaic(pixels, f"the {message.encoding} image")
    # Values that are said to have 10 to 14 bits may still have been shifted to the top of 16.
    return _Stored(pixels, layout, max(white_level(pixels), 2**bits - 1 if bits < 16 else 0))


def _decompressed(message: Any, max_pixels: int) -> _Stored:
    data, name = bytes(message.data), f"the compressed image ({message.format})"
    check_size(encoded_size(io.BytesIO(data), name), name, max_pixels)
    pixels = decode_pixels(data, name, cv2.IMREAD_UNCHANGED)
    check_unsigned(pixels, name)
    # The format reads "ORIGINAL; jpeg compressed STORED", and STORED is empty if it is the same.
    original, _, codec = (part.strip() for part in message.format.lower().partition(";"))
    white = white_level(pixels)
    if original.endswith("16") and pixels.dtype == np.uint8:
        if (peak := pixels.max()) <= TWELVE_BIT_REMAINS:
            raise ImageError(
                f"{name} is black, as when JPEG keeps only the top 8 of 16 bits and the camera "
                "fills 10 or 12: use the raw topic, PNG, or an 8-bit mode"
            )
        white = FOURTEEN_BIT_REMAINS if peak <= FOURTEEN_BIT_REMAINS else white
    # Since Humble, compressed_image_transport turns a mosaic into a grey picture for JPEG, and says
    # `mono8`. Other publishers say that of the mosaic itself, or write it as three equal channels.
    pattern = re.search(r"bayer_(rggb|bggr|gbrg|grbg)", message.format.lower())
    if pattern and is_grey(pixels) and ("mono" not in codec or looks_like_mosaic(pixels)):
        return _Stored(np.ascontiguousarray(np.atleast_3d(pixels)[..., 0]), pattern[0], white)
    check_not_mosaic(pixels, name)
    if pixels.ndim == 2:
        return _Stored(pixels, "mono", white)
    is_rgb = "rgb" in (original if codec == "tiff compressed" else codec)
    return _Stored(pixels, ("rgb" if is_rgb else "bgr") + "a" * (pixels.shape[2] == 4), white)


def _parse(encoding: str) -> tuple[str, int]:
    """Return an encoding's layout, and its bits for each value."""
    name = ALIASES.get(encoding.strip().lower(), encoding.strip().lower())
    match = None if name in LAYOUTS else re.fullmatch(r"((?!nv)\D+)(8|10|12|14|16)", name)
    layout, bits = (match[1], int(match[2])) if match else (name, 8)
    if layout not in LAYOUTS:
        raise ImageError(
            f"the encoding {encoding!r} is not one that afpose reads: RGB, BGR, with or without "
            "alpha, mono or Bayer in 8 to 16 bits, YUV 4:2:2, NV12, NV21 or NV24"
        )
    return layout, bits


def _planes(message: Any, data: Array) -> list[Array]:
    """Return views of the pixels in `data`, without the rows' padding. Only NV24 needs two."""
    layout, bits = _parse(message.encoding)
    width, rows, step, channels = message.width, message.height, message.step, LAYOUTS[layout][0]
    depth, halved = -(-bits // 8), layout in ("nv12", "nv21")
    if (halved and (width % 2 or rows % 2)) or (channels == 2 and width % 2):
        raise ImageError(f"a {message.encoding} image cannot be {width} x {rows}: a side is odd")
    if layout.startswith("nv"):
        rows = rows * 3 // 2 if halved else rows * 3
        # Some drivers count the chroma plane in `step`, so that step x height is the data's size.
        if len(data) == step * message.height or len(data) == width * rows:
            step = len(data) // rows
    step = step or width * channels * depth
    if step < width * channels * depth or len(data) < step * rows:
        raise ImageError(
            f"the image is truncated or mislabelled: {len(data)} bytes in rows of {step} do not "
            f"hold {width} x {message.height} pixels of {message.encoding}"
        )
    kind = f"{'>' if message.is_bigendian else '<'}u{depth}"

    def plane(rows: int, channels: int, start: int, step: int) -> Array:
        shape, strides = (rows, width, channels), (step, channels * depth, depth)
        return np.ndarray(shape, kind, data, start, strides)

    if layout == "nv24":
        return [plane(rows // 3, 1, 0, step), plane(rows // 3, 2, rows // 3 * step, 2 * step)]
    pixels = plane(rows, channels, 0, step)
    return [pixels[..., 0] if channels == 1 else pixels]


def _to_rgb(stored: _Stored) -> Image:
    pixels = as_eight_bits(stored.pixels, stored.white)
    if stored.layout == "nv24":
        return cv2.transform(pixels, RGB_FROM_YUV)
    if not (code := LAYOUTS[stored.layout][1]):
        return np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{code}"))


def _from_rgb(image: Image, layout: str, white: int) -> Array:
    pixels = cv2.transform(image, YUV_FROM_RGB) if layout == "nv24" else image
    if code := LAYOUTS[layout][2]:
        pixels = cv2.cvtColor(image, getattr(cv2, f"COLOR_{code}"))
    if layout in ("nv12", "nv21"):
        chroma = pixels[len(image) :]
        chroma[...] = chroma.reshape(2, -1).T.reshape(chroma.shape)
    if layout.startswith("bayer"):
        pixels = np.empty(image.shape[:2], np.uint8)
        for place, colour in enumerate(layout[-4:]):
            sites = np.s_[place // 2 :: 2, place % 2 :: 2]
            pixels[sites] = image[sites][..., "rgb".index(colour)]
    return pixels if white == 255 else np.round(pixels * (white / 255)).astype(np.uint16)
