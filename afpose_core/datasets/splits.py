"""Dividing consecutive frames between training and testing."""

from collections.abc import Iterable

EVERY_FRAME = "all"
# Neighbouring frames are nearly the same, so test frames are taken in this many long runs.
TEST_RUNS = 4
DERIVED_SPLITS = ("test", "train")
DERIVED_TEST_SHARE = 0.2
MIN_FRAMES_PER_RUN = 20
DERIVED_RULE = (
    "The dataset does not separate training frames from test frames, so a fifth of each scene is "
    "held out for testing, in up to four runs of consecutive frames"
)


def split_of(number: int, total: int, test_share: float, *, runs: int = TEST_RUNS) -> str:
    return "test" if (number + 0.5) * runs / total % 1 >= 1 - test_share else "train"


def derived_split(numbers: Iterable[int], split: str) -> list[int]:
    """Return the `train` or `test` frames of a scene that its dataset does not divide."""
    ordered = sorted(numbers)
    runs = min(max(len(ordered) // MIN_FRAMES_PER_RUN, 1), TEST_RUNS)
    return [
        number
        for index, number in enumerate(ordered)
        if split_of(index, len(ordered), DERIVED_TEST_SHARE, runs=runs) == split
    ]
