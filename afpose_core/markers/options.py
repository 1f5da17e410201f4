"""Choosing an inpainter. Google's SDK is imported only when its backend is named."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from afpose_core.errors import SettingsError

if TYPE_CHECKING:
    from afpose_core.markers.cleaning import Inpainter

BACKENDS = ("local", "gemini")


@dataclass(frozen=True)
class GeminiOptions:
    model: str = "gemini-nano-banana-2.1"
    concurrency: int = 4
    max_requests: int | None = None
    timeout_seconds: float = 120.0
    tries: int = 6
    backoff_seconds: float = 2.0


def make_inpainter(backend: str, gemini: GeminiOptions) -> Inpainter:
    if backend == "local":
        from afpose_core.markers.local import LocalInpainter

        return LocalInpainter()
    if backend == "gemini":
        from afpose_core.markers.gemini import GeminiInpainter

        return GeminiInpainter(gemini)
    raise SettingsError(f"the backend {backend!r} is not one of: {', '.join(BACKENDS)}")
