"""Image messages in every encoding, built from the formats' definitions and not by afpose."""

from types import SimpleNamespace

import cv2
import numpy as np

PACKED = ["rgb8", "bgr8", "rgba8", "bgra8", "rgb16", "bgr16", "rgba16", "bgra16"]
BAYER = [f"bayer_{order}{bits}" for order in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21", "nv24"]
COLOUR = PACKED + BAYER + YUV


def stored_rows(image, encoding):
    """Return the values of each row of the message's data."""
    if encoding in YUV:
        matrix = np.array(
            [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
        )
        y, u, v = np.moveaxis(image / 255 @ matrix.T + (16.5, 128.5, 128.5), -1, 0).astype(np.uint8)
        if encoding == "nv24":
            return np.vstack([y, np.stack((u, v), -1).reshape(2 * len(y), -1)])
        if encoding.startswith("nv"):
            chroma = np.stack((u, v) if encoding == "nv12" else (v, u), -1)[::2, ::2]
            return np.vstack([y, chroma.reshape(len(chroma), -1)])
        parts = {"u": u[:, ::2], "v": v[:, ::2], "a": y[:, ::2], "b": y[:, 1::2]}
        order = "uavb" if encoding in ("yuv422", "uyvy") else "aubv"
        return np.stack([parts[key] for key in order], -1).reshape(len(y), -1)
    channels = dict(zip("rgb", np.moveaxis(image, -1, 0), strict=True))
    channels["a"] = np.full(image.shape[:2], 200, np.uint8)
    layout = encoding.rstrip("0123456789")
    if layout == "mono":
        values = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    elif layout.startswith("bayer"):
        values = np.zeros(image.shape[:2], np.uint8)
        for (row, column), key in zip(((0, 0), (0, 1), (1, 0), (1, 1)), layout[6:], strict=True):
            values[row::2, column::2] = channels[key][row::2, column::2]
    else:
        values = np.stack([channels[key] for key in layout], -1).reshape(len(image), -1)
    # The low byte differs from the high one, so that a swap of the two shows.
    return values.astype(np.uint16) * 256 + 128 if encoding.endswith("16") else values


def raw_fields(image, encoding, *, padding=0, big_endian=False):
    rows = stored_rows(image, encoding)
    rows = np.ascontiguousarray(rows.byteswap() if big_endian else rows).view(np.uint8)
    if encoding == "nv24":
        # A row of chroma is twice as long as one of luma, and so is its padding.
        chroma = np.pad(rows[len(image) :].reshape(len(image), -1), ((0, 0), (0, 2 * padding)))
        luma = np.pad(rows[: len(image)], ((0, 0), (0, padding)))
        rows, padding = np.vstack([luma, chroma.reshape(2 * len(image), -1)]), 0
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    return {
        "height": image.shape[0],
        "width": image.shape[1],
        "encoding": encoding,
        "is_bigendian": int(big_endian),
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }


def raw(image, encoding, **options):
    return SimpleNamespace(**raw_fields(image, encoding, **options))


def compressed(image, suffix=".jpg", text="rgb8; jpeg compressed bgr8"):
    pixels = image[..., ::-1] if image.ndim == 3 else image
    return SimpleNamespace(format=text, data=cv2.imencode(suffix, pixels)[1].tobytes())
