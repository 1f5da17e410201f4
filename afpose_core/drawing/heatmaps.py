"""Maps from 0 to 255 in colour. Inferno is perceptually uniform."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image

INFERNO = cv2.cvtColor(
    cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB
)


def coloured(heatmap: Array) -> Image:
    return cv2.LUT(cv2.cvtColor(heatmap, cv2.COLOR_GRAY2RGB), INFERNO)


def heat_over(image: Image, heatmap: Array) -> Image:
    """Lay a map over the frame in grey, so that all colour is the map's."""
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(coloured(heatmap), 0.7, grey, 0.3, 0)


def full_range(values: Array) -> Array:
    """Scale from the lowest value to the highest, to `uint8`. A flat map becomes zeros."""
    low, high = float(values.min()), float(values.max())
    if not high > low:
        return np.zeros(values.shape, np.uint8)
    return np.asarray((values - low) / (high - low) * 255 + 0.5, np.uint8)
