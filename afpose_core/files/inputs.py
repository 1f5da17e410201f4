"""The paths that the running command reads, so that none of its outputs can replace one.

`documents.reading` notes each file that it is given, so a command need not list its inputs.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from afpose_core.errors import OutputError

# For each open guard, the inputs as they were named, and the places that each depends on.
_guards: list[dict[Path, set[Path]]] = []


@contextmanager
def guarding_inputs(named: Iterable[Path] = ()) -> Iterator[None]:
    """Protect some paths, and every file that any thread reads, until the block ends."""
    _guards.append({path: _places(path) for path in named})
    try:
        yield
    finally:
        _guards.pop()


def named_path(text: str) -> Path:
    """Return the path that a user's text names, which may start with `~` or be a `file://` URL."""
    if text.startswith("file://"):
        text = text.removeprefix("file://")
        text = text if Path(text).exists() else unquote(text)
    # `Path.expanduser` raises for an unknown user.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def note_input(path: Path) -> None:
    for noted in _guards:
        if path not in noted:
            noted[path] = _places(path)


def check_spares_inputs(path: Path, inputs: Iterable[Path] = (), *, ours: bool = False) -> None:
    """Refuse to replace an input, or a folder that holds one.

    What lies in a folder that is an input is part of it, unless it is known to be `ours`.
    """
    if not (path.exists() or path.is_symlink()):
        return
    known = {source: _places(source) for source in inputs}
    for noted in _guards:
        known |= noted.copy()
    targets = {path.resolve(), _entry(path)}
    for source, places in known.items():
        if any(place.is_relative_to(target) for place in places for target in targets):
            raise OutputError(f"writing {path} would replace the input {source}")
    for source, places in () if ours else known.items():
        if any(places.intersection(target.parents) for target in targets):
            raise OutputError(f"writing {path} would replace a part of the input {source}")


def _places(path: Path) -> set[Path]:
    """Return where a path leads, and every link on the way there."""
    if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
        return set()
    places = {path.resolve()}
    for step in (path, *path.absolute().parents):
        if step.is_symlink():
            beyond = _places(step.parent / step.readlink()) - {step.resolve()}
            places |= {_entry(step), *beyond}
    return places


def _entry(path: Path) -> Path:
    """Return a path's own place in its folder, even if it is a link."""
    return path.parent.resolve() / path.name
