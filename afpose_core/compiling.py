"""Where Numba keeps compiled kernels. It needs a place before any of them can be imported."""

import hashlib
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from afpose_core.private_folders import is_writable, private_folder

PACKAGE = Path(__file__).parent
# It holds a digest of the source that the install's kernels were compiled from.
STAMP = PACKAGE / "__pycache__" / "kernels.sha256"


def ensure_numba_cache() -> None:
    """In a read-only install with no writable home, use a temporary folder, or else no cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    named = os.environ.get("NUMBA_CACHE_DIR")
    usual = [STAMP.parent, Path(user_cache) / "numba"]
    folder = next(filter(is_writable, [Path(named), *usual] if named else usual), None)
    if folder is None and (folder := private_folder("numba")):
        os.environ["NUMBA_CACHE_DIR"] = str(folder)
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()
    if folder is None:
        from numba.core.dispatcher import Dispatcher

        # Numba has no setting for this, and raises at import if it cannot write.
        Dispatcher.enable_caching = lambda _: None
    elif folder != STAMP.parent and STAMP.is_file():
        with suppress(OSError):
            _copy_installed_kernels(folder)


@cache
def source_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()


def delete_outdated_kernels() -> None:
    """Delete the install's kernels if any source has changed since the last call.

    Numba itself does not notice a change in another file than the kernel's own.
    """
    digest = source_digest()
    if STAMP.is_file() and STAMP.read_text() != digest:
        for path in _kernel_files():
            path.unlink()
    STAMP.write_text(digest)


def _kernel_files() -> list[Path]:
    """Return the machine code, and after it the indexes that name it."""
    return [path for kind in ("nbc", "nbi") for path in PACKAGE.rglob(f"__pycache__/*.{kind}")]


def _copy_installed_kernels(folder: Path) -> None:
    """Numba reads only from the folder that it writes to, so give that a copy, once."""
    from numba.core.caching import UserProvidedCacheLocator

    def copy_of(path: Path) -> Path:
        subfolder: str = UserProvidedCacheLocator.get_suitable_cache_subpath(path.parent)
        return folder / subfolder / path.name

    if copy_of(STAMP).is_file() and copy_of(STAMP).read_text() == STAMP.read_text():
        return
    for path in [*_kernel_files(), STAMP]:
        (target := copy_of(path)).parent.mkdir(exist_ok=True)
        # Another process may be reading it.
        shutil.copyfile(path, target.with_suffix(f".{os.getpid()}")).replace(target)
