"""Reading the `model.json` of an earlier release."""

from typing import Any

# Format 1 stored deviations as they were on renders, and doubled them when it was used.
FORMAT_1_RENDER_WIDENING = 2.0


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Return the same model in format 2, with the covariance that it had and the general odds."""
    objects = []
    for old in document["objects"]:
        new = {key: value for key, value in old.items() if key != "calibration"}
        if measured := old.get("calibration"):
            widening = FORMAT_1_RENDER_WIDENING if measured["source"] == "synthetic" else 1
            spread = {
                "distance_scale": measured["distance_scale"],
                "scales": [widening * scale for scale in measured["deviation_scales"]],
            }
            new["errors"] = {"spread": spread, **{k: measured[k] for k in ("frames", "source")}}
        objects.append(new)
    return {**document, "format_version": 2, "objects": objects}
