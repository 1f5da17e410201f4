"""A quick look at a few frames, before the time is spent to label a whole recording."""

from collections import Counter
from collections.abc import Iterable

from afpose_core.errors import NoDepthError
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.findings import Findings
from afpose_core.inference.picking import Picking
from afpose_core.observation import ReadFrame

SAMPLED_FRAMES = 20
# Finding out why a search failed costs several more searches.
DIAGNOSED_FRAMES = 3


def why_not_found(
    estimator: PoseEstimator, name: str, frames: Iterable[tuple[int, ReadFrame]], total: int
) -> str:
    """Search evenly spaced frames. Return why none shows an object, or nothing once one does."""
    step, failures = max(1, -(-total // SAMPLED_FRAMES)), list[Findings]()
    for number, read in frames:
        if number % step or (seen := read()) is None:
            continue
        try:
            failures.append(estimator.locate(seen, picking=Picking((name,))))
        except NoDepthError:
            continue
        if failures[-1].detections:
            return ""
    if not failures:
        return "no frame that was tried has a usable image and depth"
    diagnosed = failures[:: -(-len(failures) // DIAGNOSED_FRAMES)]
    ((reason, _),) = Counter(one.reason for one in diagnosed).most_common(1)
    return f"it is found in none of {len(failures)} evenly spaced frames: {reason}"
