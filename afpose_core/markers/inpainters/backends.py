"""Choosing an inpainter. Google's SDK is imported only when its backend is named."""

from __future__ import annotations

from typing import TYPE_CHECKING

from afpose_core.errors import SettingsError
from afpose_core.extras import require_extra
from afpose_core.markers.inpainters.options import GeminiOptions

if TYPE_CHECKING:
    from afpose_core.markers.removal.cleaning import Inpainter

BACKENDS = ("local", "gemini")


def make_inpainter(backend: str, gemini: GeminiOptions) -> Inpainter:
    if backend == "local":
        from afpose_core.markers.inpainters.local import LocalInpainter

        return LocalInpainter()
    if backend == "gemini":
        require_extra("gemini", "the gemini backend")
        from afpose_core.markers.inpainters.gemini import GeminiInpainter

        return GeminiInpainter(gemini)
    raise SettingsError(f"the backend {backend!r} is not one of: {', '.join(BACKENDS)}")
