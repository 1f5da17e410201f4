"""The pixels of `sensor_msgs/Image` and `CompressedImage`, from rclpy or from a bag.

This uses OpenCV directly. cv_bridge cannot be imported without ROS, and its pip build refuses YUV
and 16-bit images and silently misreads padded rows.
"""

import io
import re
from typing import Any

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.errors import ImageError
from afpose_core.files.images import MAX_PIXELS, check_size, decode_pixels, encoded_size

JPEG_QUALITY = 95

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
    **{f"bayer_{p}": (1, f"Bayer{p.upper()}2RGB", "") for p in ("rggb", "bggr", "gbrg", "grbg")},
}
ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
}


def is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def is_depth(message: Any) -> bool:
    kind = message.format if is_compressed(message) else message.encoding
    return bool(re.search(r"16[US]C1|32[FS]C1|64FC1|compressedDepth", kind, re.IGNORECASE))


def decode_image(message: Any, *, max_pixels: int = MAX_PIXELS) -> Image:
    """Return a message's picture as RGB `uint8`. Its size is checked before it is decoded."""
    return _to_rgb(*_native(message, max_pixels))


def repainted_data(message: Any, image: Image) -> bytes:
    """Return new `data` for a message, in its own encoding. Unchanged pixels keep their values."""
    pixels, layout = _native(message, MAX_PIXELS)
    top = _full_scale(pixels)
    old, new = (_from_rgb(one, layout, top) for one in (_to_rgb(pixels, layout), image))
    merged = np.where(old == new, pixels, new).astype(pixels.dtype)
    if is_compressed(message):
        suffix = ".jpg" if bytes(message.data[:2]) == b"\xff\xd8" else ".png"
        options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix == ".jpg" else []
        return cv2.imencode(suffix, merged, options)[1].tobytes()
    data = np.frombuffer(message.data, np.uint8).copy()
    _raw_pixels(message, data)[...] = merged
    return data.tobytes()


def _native(message: Any, max_pixels: int) -> tuple[Array, str]:
    """Return the pixels as stored, and their layout."""
    if is_depth(message):
        kind = message.format if is_compressed(message) else message.encoding
        raise ImageError(f"this is a depth image ({kind}): afpose needs the colour or mono topic")
    if not is_compressed(message):
        check_size((message.width, message.height), "the image", max_pixels)
        pixels = _raw_pixels(message, np.frombuffer(message.data, np.uint8))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False), _parse(message.encoding)[
            0
        ]
    data, name = bytes(message.data), f"the compressed image ({message.format})"
    check_size(encoded_size(io.BytesIO(data), name), name, max_pixels)
    pixels = decode_pixels(data, name, cv2.IMREAD_UNCHANGED)
    # The format reads "ORIGINAL; jpeg compressed STORED". A Bayer mosaic is stored as it is.
    original, _, stored = message.format.lower().partition(";")
    if pixels.ndim == 2:
        return pixels, _parse(original)[0] if original.startswith("bayer") else "mono"
    return pixels, ("rgb" if "rgb" in stored else "bgr") + "a" * (pixels.shape[2] == 4)


def _parse(encoding: str) -> tuple[str, int]:
    """Return an encoding's layout, and its bytes for each value."""
    name = ALIASES.get(encoding.strip().lower(), encoding.strip().lower())
    match = re.fullmatch(r"(\D+)(8|16)", name)
    layout, depth = (match[1], int(match[2]) // 8) if match else (name, 1)
    if layout not in LAYOUTS:
        raise ImageError(
            f"the encoding {encoding!r} is not one that afpose reads: RGB, BGR, with or without "
            "alpha, mono or Bayer in 8 or 16 bits, YUV 4:2:2, NV12 or NV21"
        )
    return layout, depth


def _raw_pixels(message: Any, data: Array) -> Array:
    """Return a view of the pixels in `data`, without the rows' padding."""
    layout, depth = _parse(message.encoding)
    width, rows, step, channels = message.width, message.height, message.step, LAYOUTS[layout][0]
    planar = layout.startswith("nv")
    if (planar and (width % 2 or rows % 2)) or (channels == 2 and width % 2):
        raise ImageError(f"a {message.encoding} image cannot be {width} x {rows}: a side is odd")
    if planar:
        # Some drivers count the chroma plane in `step`, so that step x height is the data's size.
        step = step * 2 // 3 if len(data) == step * rows and step * 2 >= width * 3 else step
        rows = rows * 3 // 2
    step = step or width * channels * depth
    if step < width * channels * depth or len(data) < step * rows:
        raise ImageError(
            f"the image is truncated or mislabelled: {len(data)} bytes in rows of {step} do not "
            f"hold {width} x {message.height} pixels of {message.encoding}"
        )
    kind = f"{'>' if message.is_bigendian else '<'}u{depth}"
    pixels: Array = np.ndarray(
        (rows, width, channels), kind, data, 0, (step, channels * depth, depth)
    )
    return pixels[..., 0] if channels == 1 else pixels


def _full_scale(pixels: Array) -> int:
    """Return the value of white. Cameras put 10 or 12 bits into 16 without scaling them."""
    if pixels.dtype.itemsize == 1:
        return 255
    peak = int((pixels[..., :3] if pixels.ndim == 3 else pixels).max())
    return next(top for top in (1023, 4095, 65535) if peak <= top)


def _to_rgb(pixels: Array, layout: str) -> Image:
    if (top := _full_scale(pixels)) > 255:
        pixels = cv2.convertScaleAbs(np.ascontiguousarray(pixels), alpha=255 / top)
    if not (code := LAYOUTS[layout][1]):
        return np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{code}"))


def _from_rgb(image: Image, layout: str, top: int) -> Array:
    pixels = image
    if code := LAYOUTS[layout][2]:
        pixels = cv2.cvtColor(image, getattr(cv2, f"COLOR_{code}"))
    if layout.startswith("nv"):
        chroma = pixels[len(image) :]
        chroma[...] = chroma.reshape(2, -1).T.reshape(chroma.shape)
    if layout.startswith("bayer"):
        pixels = np.empty(image.shape[:2], np.uint8)
        for place, colour in enumerate(layout[-4:]):
            sites = np.s_[place // 2 :: 2, place % 2 :: 2]
            pixels[sites] = image[sites][..., "rgb".index(colour)]
    return pixels if top == 255 else np.round(pixels * (top / 255)).astype(np.uint16)
