"""Changes of light, sensor and framing, which leave the poses as they are."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image

LUMA = np.array([0.299, 0.587, 0.114])
# A lens's blur in its camera's pixels, and the power that turns that camera's levels into light.
DEFOCUS, GAMMAS = (0.1, 0.9), (1.2, 2.2)
SOFT_CHROMA_SHARE = 0.5


def vary_colour(
    image: Image,
    rng: np.random.Generator,
    *,
    strength: float,
    grey_probability: float,
    shrink: float = 1.0,
) -> Image:
    """Vary exposure, white balance, saturation, contrast, sharpness and noise.

    An image that stands for a frame reduced to `shrink` times its size gets less blur and noise.
    """

    def jitter(limit: float, size: int | None = None) -> np.typing.NDArray[np.float64]:
        return np.asarray(rng.uniform(-limit, limit, size) * strength)

    grey = rng.random() < grey_probability
    saturation = 0.0 if grey else np.exp(jitter(0.5))
    balance = np.eye(3) * np.exp(jitter(0.2, 3)) + jitter(0.06, 9).reshape(3, 3)
    mix = (saturation * np.eye(3) + (1 - saturation) * LUMA) @ balance * np.exp(jitter(0.45))
    levels = np.linspace(0, 1, 256) ** np.exp(jitter(0.4))
    levels = (levels - 0.4) * np.exp(jitter(0.3)) + 0.4
    image = cv2.LUT(cv2.transform(image, mix), (levels * 255).clip(0, 255).round().astype(np.uint8))
    if rng.random() < 0.5 * strength:
        image = cv2.GaussianBlur(image, (0, 0), shrink * rng.uniform(0.3, 1.1))
    if rng.random() < 0.5 * strength:
        shape = (*image.shape[:2], 1 if grey else 3)
        noise = rng.standard_normal(shape, np.float32) * np.float32(shrink * rng.uniform(1, 7))
        image = (image + noise + 0.5).clip(0, 255).astype(np.uint8)
    return image


def vary_sensor(image: Image, rng: np.random.Generator, *, magnification: float) -> Image:
    """Imitate a camera whose pixels are `magnification` times as large as this image's."""
    size = image.shape[1::-1]
    image = _defocused(image, magnification * rng.uniform(*DEFOCUS), rng.uniform(*GAMMAS))
    if (coarseness := magnification * np.exp(rng.uniform(-0.4, 0.25))) > 1.1:
        small = [max(8, round(side / coarseness)) for side in size]
        image = cv2.resize(image, small, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.1:
        streak = np.zeros((7, 7), np.float32)
        x, y = rng.integers(-3, 4, 2).tolist()
        cv2.line(streak, (3 - x, 3 - y), (3 + x, 3 + y), (1.0,))
        streak += streak[::-1, ::-1].copy()
        image = cv2.filter2D(image, -1, streak / streak.sum())
    if rng.random() < SOFT_CHROMA_SHARE:
        planes = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
        soft = cv2.GaussianBlur(planes, (0, 0), rng.uniform(0.6, 1.5))
        soft[..., 0] = planes[..., 0]
        image = cv2.cvtColor(soft, cv2.COLOR_YCrCb2RGB)
    if rng.random() < 0.35:
        amount, soft = rng.uniform(0.2, 1.2), cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 1.6))
        image = cv2.addWeighted(image, 1 + amount, soft, -amount, 0)
    if rng.random() < 0.5:
        _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 98))])
        image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return cv2.resize(image, size)


def beyond_an_edge(pixels: int, rng: np.random.Generator) -> Array:
    """Return a square's pixels past a random line, where the camera's frame might end."""
    angle, places = rng.uniform(0, 2 * np.pi), np.linspace(-1, 1, pixels)
    reach = np.add.outer(places * np.sin(angle), places * np.cos(angle))
    return np.asarray(reach > rng.uniform(0.1, 0.9))


def _defocused(image: Image, sigma: float, gamma: float) -> Image:
    """Blur the light, not its levels. So the bright side of an edge spreads, as in a camera."""
    light = cv2.LUT(image, (np.linspace(0.002, 1, 256) ** gamma).astype(np.float32))
    light = cv2.GaussianBlur(light, (0, 0), max(sigma, 0.01))
    return cv2.convertScaleAbs(cv2.pow(light, 1 / gamma), alpha=255)
