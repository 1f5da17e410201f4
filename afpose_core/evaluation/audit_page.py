"""An audit as one self-contained page, and as JSON."""

import base64
from pathlib import Path

import cv2
import jinja2

from afpose_core.arrays import Image
from afpose_core.evaluation.audit import MAX_ADD_DROP, MAX_FOLLOWING, Audit
from afpose_core.files.documents import write_json
from afpose_core.files.tables import figure_text
from afpose_core.markers.masks import REGIONS


def write_audit(folder: Path, audit: Audit) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("afpose_core.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"figure": figure_text, "embedded": _data_address}
    page = templates.get_template("audit.html").render(
        **audit.findings,
        pictures=audit.pictures,
        regions=REGIONS,
        max_following=MAX_FOLLOWING,
        max_add_drop=MAX_ADD_DROP,
    )
    folder.mkdir()
    (folder / "audit.html").write_text(page, encoding="utf-8")
    write_json(folder / "audit.json", audit.findings)


def _data_address(image: Image) -> str:
    _, data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
