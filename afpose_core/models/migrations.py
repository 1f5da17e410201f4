"""Reading the `model.json` of an earlier release."""

from typing import Any

# Format 1 stored deviations as they were on renders, and doubled them when it was used.
FORMAT_1_RENDER_WIDENING = 2.0
FORMAT_2_FEATURES = {
    "doubt": "residual",
    "surprise": "normalised_residual",
    "cut_off": "truncation",
    "hidden": "occlusion",
    "shift_between_looks": "translation_between_crops",
    "turn_between_looks": "rotation_between_crops",
    "shift_deviation": "translation_std",
    "turn_deviation": "rotation_std",
    "untrained_side": "untrained_viewpoint",
    "untrained_lean": "untrained_roll",
    "outline_misfit": "contour_residual",
    "outline_unconfirmed": "contour_unmatched",
    "outline_beside_mask": "mask_outside_silhouette",
    "depth_misfit": "depth_outliers",
    "depth_unconfirmed": "depth_unmatched",
    "depth_jump": "depth_correction",
}
FORMAT_2_KEYS = {
    "spread": "covariance",
    "doubt_power": "residual_power",
    "surprise_power": "normalised_residual_power",
    "sides": "viewpoints",
    "lean": "roll",
}


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Return the same model in the current format."""
    for step in (_from_format_1, _from_format_2)[int(document["format_version"]) - 1 :]:
        document = step(document)
    return document


def _from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had other names, and keyed its weights by texts like "points+depth, one look"."""
    objects = []
    for record in document["objects"]:
        if errors := record.get("errors"):
            scores = [_weights(*entry) for entry in errors.get("scores", {}).items()]
            record = record | {"errors": _renamed(errors, FORMAT_2_KEYS) | {"scores": scores}}
        # These were only the shape's own symmetries, which are found again with the rest.
        objects.append({key: value for key, value in record.items() if key != "look_alikes"})
    return document | {"format_version": 3, "objects": objects}


def _weights(key: str, old: dict[str, Any]) -> dict[str, Any]:
    evidence, _, crops = key.partition(", ")
    return {
        "needs": sorted(evidence.split("+") + ["several_crops"] * (crops == "several looks")),
        "intercept": old["best"],
        "penalties": _renamed(old["penalties"], FORMAT_2_FEATURES),
    }


def _renamed(old: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {
        names.get(key, key): _renamed(value, names) if isinstance(value, dict) else value
        for key, value in old.items()
    }


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Keep the covariance that the model had. Its score takes the general weights."""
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
