"""Depth and a mesh that disagree in scale: the usual factors, and which of the two is at fault.

No frame can tell depth that is ten times too large from a mesh that is ten times too small. So the
blame goes to whichever leaves a likelier scene.
"""

import math
from itertools import permutations

import numpy as np

from afpose_core.files.meshes import METRES_PER_UNIT
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.diagnosis.causes import Cause, Diagnosis

# A factor is how many times too large depth is for the mesh. Depth's usual ones are powers of ten,
# the inch, and the fractions of a millimetre that some cameras and datasets count in.
DEPTH_FACTORS = (
    *(1e4, 1000, 100, 32, 25.4, 10, 8, 5, 4, 2),
    *(0.5, 0.25, 0.2, 0.1, 1 / 25.4, 0.01, 0.001),
)
# For each of a mesh's factors, the `--units` that was given, and the right one.
MESH_FACTORS = {
    round(METRES_PER_UNIT[right] / METRES_PER_UNIT[given], 9): (given, right)
    for given, right in permutations(("mm", "cm", "in", "m"), 2)
}
FACTORS = tuple({f"{one:.4g}": one for one in (*MESH_FACTORS, *DEPTH_FACTORS)}.values())
# Beyond this factor, no focal length explains a disagreement.
MAX_FOCAL_ERROR = 2.3
# The usual distance and diameter in metres, each with the standard deviation of its logarithm.
USUAL_DISTANCE, USUAL_DIAMETER = (0.8, 0.7), (0.12, 0.8)
# In log odds: what speaks against an unusual factor, and how far the other culprit must be behind
# to go unmentioned.
UNUSUAL_FACTOR, CLEAR_LEAD = 3.0, 1.5


def log_likelihood(value: float, usual: tuple[float, float]) -> float:
    return -0.5 * (math.log(value / usual[0]) / usual[1]) ** 2


def plausibilities(factor: float, distance: float, diameter: float) -> tuple[float, float]:
    """Return how likely the scene is if depth has a factor's fault, and if the mesh has."""

    def scene(distance: float, diameter: float) -> float:
        return log_likelihood(distance, USUAL_DISTANCE) + log_likelihood(diameter, USUAL_DIAMETER)

    return (
        scene(distance / factor, diameter) - UNUSUAL_FACTOR * (factor not in (1, *DEPTH_FACTORS)),
        scene(distance, diameter * factor) - UNUSUAL_FACTOR * (_mesh_units(factor) is None),
    )


def usual_factor(measured: float, tolerance: float) -> float:
    """Return the usual factor that is within a share of a measured one, or else that, rounded."""
    nearest = min(FACTORS, key=lambda one: abs(math.log(one / measured)))
    return nearest if abs(math.log(nearest / measured)) < tolerance else float(f"{measured:.3g}")


def unit_fault(factor: float, body: Body, depth: DepthImage, distance: float) -> Diagnosis:
    """Name the unit that works, for a body that `depth` puts `distance` away as it stands."""
    of_depth, of_mesh = plausibilities(factor, distance, body.diameter)
    depth_cure = f"give --depth-unit {_plain(depth.unit / factor)}"
    if units := _mesh_units(factor):
        mesh_cure = f"make the model again with --units {units[1]} in place of {units[0]}"
    else:
        mesh_cure = f"make the model again with --units {factor:.4g} times as large"
    size = f"{_plain(1000 * body.diameter * factor, 3)} mm across"
    is_close = abs(of_depth - of_mesh) < CLEAR_LEAD
    if of_depth >= of_mesh:
        sentence = f"depth is {factor:.4g} times what it should be: {depth_cure}"
        if max(factor, 1 / factor) < MAX_FOCAL_ERROR:
            sentence += ", unless this is a similar object of another size"
        other = f", or if {body.name} is really {size}, {mesh_cure}"
        return Diagnosis(Cause.DEPTH_UNIT, sentence + other * is_close)
    sentence = (
        f"the mesh of {body.name} is {_plain(1000 * body.diameter, 3)} mm across, but depth shows "
        f"it {size}: {mesh_cure}"
    )
    other = f", or if the mesh is right, {depth_cure}"
    return Diagnosis(Cause.MESH_UNIT, sentence + other * is_close)


def _mesh_units(factor: float) -> tuple[str, str] | None:
    return next(
        (x for one, x in MESH_FACTORS.items() if math.isclose(one, factor, rel_tol=1e-3)), None
    )


def _plain(value: float, digits: int = 4) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")
