"""Turning light into the picture that a camera would give."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.render.layers import smooth_noise
from afpose_core.synthetic.rendering import GAMMA


@dataclass(frozen=True)
class ColourCamera:
    """`blur` is in pixels and `noise` in grey levels. `exposure` is 1 where little is burnt out.

    `unevenness` is how much the light varies across the image.
    """

    exposure: float = 0.9
    blur: float = 0.6
    sharpening: float = 0.0
    noise: float = 1.5
    unevenness: float = 0.1
    jpeg_quality: int = 92
    is_grey: bool = False

    @classmethod
    def random(cls, rng: np.random.Generator) -> ColourCamera:
        return cls(
            exposure=float(np.exp(rng.uniform(-0.9, 0.5))),
            blur=0.4 + 1.1 * rng.random() ** 2,
            sharpening=rng.uniform(0, 1.2) * (rng.random() < 0.4),
            noise=0.8 + 6 * rng.random() ** 3,
            unevenness=rng.uniform(0, 0.35),
            jpeg_quality=int(rng.integers(65, 99)),
            is_grey=rng.random() < 0.08,
        )

    def capture(self, radiance: Array, rng: np.random.Generator) -> Image:
        light = 1 + self.unevenness * smooth_noise(rng, image_size(radiance), 4)
        # Automatic exposure brightens a dark scene only so far.
        bright = max(float(np.quantile(radiance[::8, ::8].max(axis=2), 0.95)), 0.1)
        exposed: Array = radiance * (light * np.float32(0.8 * self.exposure / bright))[..., None]
        levels: Array = 255 * cv2.pow(
            cv2.GaussianBlur(exposed, (0, 0), self.blur).clip(0, 1), 1 / GAMMA
        )
        grain = cv2.GaussianBlur(rng.standard_normal(levels.shape, np.float32), (3, 3), 0.6)
        levels += 2 * self.noise * grain
        levels += self.sharpening * (levels - cv2.GaussianBlur(levels, (0, 0), 1.3))
        image: Image = levels.clip(0, 255).round().astype(np.uint8)
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if self.is_grey else cv2.COLOR_RGB2BGR)
        encoded = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality))[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
