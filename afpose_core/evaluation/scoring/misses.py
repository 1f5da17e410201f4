"""Why a true instance got no pose, and how many were missed for each reason."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.evaluation.scoring.matching import match
from afpose_core.geometry import Pose
from afpose_core.inference.diagnosis.causes import Cause
from afpose_core.inference.findings import Findings

NO_POSE = "no pose was published for it"
NO_CANDIDATE = "the search proposed no pose near it"
NUMBER = re.compile(r"(?<![\w.-])(\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?!\w|\.\d)")


def miss_reason(findings: Findings, truth: Pose, known: KnownObject) -> str:
    """Return a fault of the whole frame, or else what became of the best candidate at `truth`."""
    # A frame's reason that only quotes a candidate's may be about something else in the image.
    fault = findings.diagnosis
    is_quote = any(one.reason in findings.reason for one in findings.rejected)
    if fault and fault.cause is not Cause.ABSENT and not is_quote:
        return fault.sentence
    near = (why for pose, why in _candidates(findings, known) if match([pose], [truth], known))
    return next(near, NO_CANDIDATE)


def _candidates(findings: Findings, known: KnownObject) -> Iterator[tuple[Pose, str]]:
    """Yield poses that could have been the object's, each with the reason why it was not."""
    yield from ((x.pose, x.reason) for x in findings.rejected if x.object == known.name)
    for one in findings.accepted:
        if one.body.name != known.name:
            in_its_place = one.pose @ Pose(np.eye(3), -known.mesh.centre)
            yield in_its_place, f"a pose of {one.body.name} was published at its place"
    # These also hold the candidates that never got a rotation, or lost to a published pose.
    for one in sorted(findings.selection.rejected, key=lambda one: -one.score):
        if one.body.name == known.name:
            yield one.body.uncentred(one.pose), one.reason


def count_reasons(reasons: Iterable[str]) -> dict[str, int]:
    """Count sentences, the commonest first. Those that differ only in numbers share an entry."""
    groups = defaultdict(list)
    for reason in reasons:
        pieces = NUMBER.split(reason)
        groups[tuple(pieces[::2])].append(pieces)
    commonest = sorted(groups.values(), key=len, reverse=True)
    return {"".join(map(_range, zip(*group, strict=True))): len(group) for group in commonest}


def _range(pieces: Sequence[str]) -> str:
    if len(set(pieces)) == 1:
        return pieces[0]
    return f"{min(pieces, key=float)} to {max(pieces, key=float)}"
