"""Work that pauses every few milliseconds, so that it can be spread over a stream's frames."""

from collections.abc import Generator

type Steps[Result] = Generator[None, None, Result]


def advanced[Result](steps: Steps[Result], count: int) -> Result | None:
    """Take up to `count` steps, and return the result if the work has ended."""
    try:
        for _ in range(count):
            next(steps)
    except StopIteration as end:
        result: Result = end.value
        return result
    return None


def finished[Result](steps: Steps[Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: Result = end.value
        return result
