"""Pictures side by side, with captions."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from afpose_core.arrays import Image

CAPTION_HEIGHT, SPACING = 24, 4
PAPER = (24, 24, 28)


def figure(panels: Sequence[tuple[str, Image]], *, columns: int, width: int = 480) -> Image:
    """Lay out captioned pictures in rows. Each is fitted into a cell of the first one's shape."""
    first = panels[0][1]
    height = max(1, round(width * first.shape[0] / first.shape[1]))
    columns = min(columns, len(panels))
    across, down = width + SPACING, height + CAPTION_HEIGHT
    sheet = PIL.Image.new(
        "RGB", (columns * across - SPACING, -(-len(panels) // columns) * down), PAPER
    )
    for index, (caption, image) in enumerate(panels):
        scale = min(width / image.shape[1], height / image.shape[0])
        size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
        cell = np.full((height, width, 3), PAPER, np.uint8)
        cell[: size[1], : size[0]] = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        place = index % columns * across, index // columns * down
        sheet.paste(PIL.Image.fromarray(captioned(caption, cell)), place)
    return np.array(sheet)


def captioned(caption: str, image: Image) -> Image:
    band = PIL.Image.new("RGB", (image.shape[1], CAPTION_HEIGHT), PAPER)
    font = PIL.ImageFont.load_default(14)
    PIL.ImageDraw.Draw(band).text((4, 4), " ".join(caption.split()), "white", font)
    return np.vstack([np.array(band), image])


def write_animation(path: Path, frames: Sequence[Image], *, rate: float) -> None:
    first, *rest = (PIL.Image.fromarray(frame) for frame in frames)
    first.save(path, "GIF", save_all=True, append_images=rest, duration=1000 / rate, loop=0)
