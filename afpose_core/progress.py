"""Progress bars, on standard error."""

from __future__ import annotations

import sys
from typing import Never

from tqdm import tqdm


def progress_bar(
    description: str, *, total: float | None, initial: float = 0, unit: str | None = "frame"
) -> tqdm[Never]:
    """Return a bar that shows the time left. In a log it is redrawn only every few seconds.

    With no `unit`, it shows a percentage alone.
    """
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit or "",
        bar_format=None if unit else "{l_bar}{bar}| {elapsed}, {remaining} left{postfix}",
        mininterval=interval,
        miniters=0,
        smoothing=0.05,
    )
