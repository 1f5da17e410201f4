"""Somewhere for Numba to keep compiled code, which it needs before any of it can be imported."""

import os
import sys
from pathlib import Path

from afpose_core.private_folders import is_writable, private_folder


def ensure_numba_cache() -> None:
    """In a read-only install with no writable home, use a temporary folder, or else no cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    named = os.environ.get("NUMBA_CACHE_DIR")
    usual = [Path(__file__).parent / "__pycache__", Path(user_cache) / "numba"]
    if any(map(is_writable, [Path(named), *usual] if named else usual)):
        return
    if folder := private_folder("numba"):
        os.environ["NUMBA_CACHE_DIR"] = str(folder)
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()
    else:
        from numba.core.dispatcher import Dispatcher

        # Numba has no setting for this, and raises at import if it cannot write.
        Dispatcher.enable_caching = lambda _: None
