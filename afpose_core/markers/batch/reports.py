"""The folder `OUT.report`, where a user may keep files of their own too."""

from collections.abc import Sequence
from pathlib import Path

from afpose_core.errors import OutputError
from afpose_core.files.outputs import check_output

FILES = ("report.json", "frames.csv", "contact_sheet.png")


def report_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.report")


def board_name(scene: Path) -> str:
    """Name the board file of a scene, given by its path within the dataset."""
    return f"board_{'_'.join(scene.parts)}.yaml"


def check_report(
    folder: Path, names: Sequence[str], *, overwrite: bool, inputs: Sequence[Path]
) -> None:
    """Refuse to replace an earlier report's files unasked, or at all if one is an input."""
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is where the report goes, and is not a folder: move it")
    for name in names:
        if (folder / name).is_dir():
            raise OutputError(f"{folder / name} is a folder, and the report needs its name")
        check_output(folder / name, overwrite=overwrite, inputs=inputs)


def place_report(finished: Path, folder: Path, names: Sequence[str]) -> None:
    """Replace an earlier report's files, and nothing else."""
    folder.mkdir(exist_ok=True)
    for name in names:
        if (finished / name).exists():
            (finished / name).replace(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
