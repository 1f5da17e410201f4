"""Pages that hold all their pictures, run no script, and open with no network."""

import base64
from pathlib import Path

import cv2
import jinja2

from afpose_core.arrays import Image
from afpose_core.files.tables import figure_text


def write_page(path: Path, template: str, **values: object) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("afpose_core.evaluation.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"figure": figure_text, "embedded": _data_address}
    page = templates.get_template(template).render(**values)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _data_address(image: Image) -> str:
    _, data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
