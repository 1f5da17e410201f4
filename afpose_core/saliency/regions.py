"""How a map's attention divides between the parts of an image."""

from collections.abc import Mapping

from afpose_core.arrays import Array, Mask


def region_scores(saliency: Array, regions: Mapping[str, Mask]) -> dict[str, float]:
    """Return each region's mean saliency as a share of the sum of those means.

    An empty region has no score, and a map that is zero everywhere gives none at all.
    """
    means = {name: float(saliency[mask].mean()) for name, mask in regions.items() if mask.any()}
    total = sum(means.values())
    return {name: mean / total for name, mean in means.items()} if total else {}
