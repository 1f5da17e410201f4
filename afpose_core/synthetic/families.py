"""Families of shapes. Each draws one member, of about unit size, and names its symmetries.

A family draws the same random numbers whatever its `Variant`, so one seed gives near copies.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import trimesh
from numpy.random import Generator

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh
from afpose_core.synthetic import solids
from afpose_core.synthetic.solids import Prism, circle, cylinder, placed, rectangle, revolved

QUARTER_TURN = np.pi / 2


@dataclass(frozen=True)
class Variant:
    """`length` scales one dimension. `has_feature` adds a small hole, pin, pocket or handle."""

    length: float = 1.0
    has_feature: bool = False


# A mesh, and its symmetries as `--symmetry` takes them.
Member = tuple[Mesh, tuple[str, ...]]


def shaft(rng: Generator, variant: Variant) -> Member:
    """A turned part of several steps. Its feature is a cross pin."""
    steps, stoutness = rng.integers(2, 5), rng.uniform(0.1, 0.45)
    radii = stoutness * rng.permutation(np.linspace(0.45, 1, steps))
    ends = np.r_[0, np.cumsum(rng.dirichlet([8] * steps))] * variant.length
    bore, chamfer = radii.min() * rng.choice([0, 0, 0.6]), 0.1 * radii.min()
    profile = [(bore, 0.0)]
    for radius, low, high in zip(radii, ends[:-1], ends[1:], strict=True):
        profile += [(radius, low), (radius, high - chamfer), (radius - chamfer, high)]
    mesh = revolved([*profile, (bore, ends[-1]), (bore, 0)])
    if not variant.has_feature:
        return mesh, ("z",)
    pin = cylinder(min(0.05, 0.4 * radii[-1]), -radii[-1] - 0.12, radii[-1] + 0.12)
    return solids.joined(mesh, placed(pin, (0, 0, ends[-2:].mean()), (QUARTER_TURN, 0, 0))), (
        "z:2",
    )


def bolt(rng: Generator, variant: Variant) -> Member:
    """A hexagon or socket head bolt. Its feature is a flange under the head."""
    radius, is_hexagon = rng.uniform(0.07, 0.2), rng.random() < 0.7
    head, top = 1.55 * radius, radius * (1.3 if is_hexagon else 2)
    profile: list[tuple[float, ...]] = [(0, -variant.length), (0.85 * radius, -variant.length)]
    profile += [(radius, 0.15 * radius - variant.length), (radius, 0)]
    base = 0.35 * radius * variant.has_feature
    if variant.has_feature:
        profile += [(2.3 * radius, 0), (2.3 * radius, base)]
    if is_hexagon:
        profile += [(head, base, 6), (head, top, 6), (0, top)]
    else:
        socket = 0.8 * radius
        profile += [(head, base), (head, top), (socket, top, 6), (socket, top / 3, 6), (0, top / 3)]
    return revolved(profile), ("z:6",)


def nut(rng: Generator, variant: Variant) -> Member:
    """A square or hexagon nut. Its feature is a collar on one side."""
    sides, bore = int(rng.choice([4, 6, 6])), rng.uniform(0.24, 0.32)
    top = rng.uniform(0.35, 0.9) * variant.length
    collar = [(0.42, top), (0.42, top + 0.15), (bore, top + 0.15)]
    end = collar if variant.has_feature else [(bore, top)]
    mesh = revolved([(bore, 0), (0.5, 0, sides), (0.5, top, sides), *end, (bore, 0)])
    return mesh, (f"z:{sides}",) if variant.has_feature else (f"z:{sides}", "x:2")


def washer(rng: Generator, variant: Variant) -> Member:
    """A ring, perhaps with a circle of bolt holes. Its feature is a hole for a dowel."""
    radius, bore = 0.5 * variant.length, rng.uniform(0.1, 0.2)
    holes, thickness = int(rng.choice([0, 0, 3, 4, 6])), rng.uniform(0.04, 0.16)
    pitch = (radius + bore) / 2
    loops = [circle(bore, sections=48)]
    # The x axis passes midway between two bolt holes.
    loops += [circle(0.045, centre) for centre in circle(pitch, sections=2 * holes or 1)[1::2]]
    loops += [circle(0.04, (pitch, 0))] * variant.has_feature
    outline = Prism(circle(radius, sections=48), 0, thickness)
    mesh = solids.slab(outline, [Prism(loop, 0, 0) for loop in loops])
    return mesh, ("x:2",) if variant.has_feature else (f"z:{holes}" if holes else "z", "x:2")


def bracket(rng: Generator, variant: Variant) -> Member:
    """Sheet bent into an L, a U or a Z. Its feature is one more hole."""
    width, thickness = rng.uniform(0.3, 0.7), rng.uniform(0.02, 0.06)
    length, hole = variant.length, width * rng.uniform(0.07, 0.12)
    heights, bend = rng.uniform(0.3, 0.6) * np.array([1, 0.65]), int(rng.integers(-1, 2))
    centres = [(0.2 * length, 0.0), *[(-0.2 * length, 0.2 * width)] * variant.has_feature]
    holes = [Prism(circle(hole, centre), 0, 0) for centre in centres]
    pieces = [solids.slab(Prism(rectangle(length, width), 0, thickness), holes)]
    for end, side, height in zip((-1, 1), (1, bend), heights, strict=True):
        if side:
            outline = Prism(rectangle(height, width), -thickness / 2, thickness / 2)
            leg = solids.slab(outline, [Prism(circle(min(hole, height / 4)), 0, 0)])
            place = (
                end * (length - thickness) / 2,
                0,
                (side * (height + thickness) + thickness) / 2,
            )
            pieces.append(placed(leg, place, (0, QUARTER_TURN, 0)))
    return solids.joined(*pieces), ()


def plate(rng: Generator, variant: Variant) -> Member:
    """A moulded plate of uneven outline, with holes, pockets and ribs on one side."""
    loop, top = _uneven_outline(rng), rng.uniform(0.04, 0.16)
    *loops, last = _scattered_loops(rng, loop, int(rng.integers(3, 8)))
    levels = rng.choice([0, 0, 0.35, 0.35, 1.7], len(loops) + 1) * top
    levels[0] = 0.35 * top
    features = [Prism(one, 0, level) for one, level in zip(loops, levels, strict=False)]
    features += [Prism(last, 0, 0)] * variant.has_feature
    return _stretched(solids.slab(Prism(loop, 0, top), features), variant.length), ()


def sheet(rng: Generator, variant: Variant) -> Member:
    """A thin, flat cut-out. Its feature is one more hole."""
    loop, top = _uneven_outline(rng), rng.uniform(0.015, 0.04)
    loops = _scattered_loops(rng, loop, int(rng.integers(1, 5)))
    holes = [Prism(one, 0, 0) for one in loops[: len(loops) - (not variant.has_feature)]]
    return _stretched(solids.slab(Prism(loop, 0, top), holes), variant.length), ()


def block(rng: Generator, variant: Variant) -> Member:
    """A machined block with two holes. Its feature is a pocket, which ends its symmetry."""
    length, width, top = variant.length, rng.uniform(0.45, 0.7), rng.uniform(0.1, 0.36)
    outline = Prism(rectangle(length, width, radius=float(rng.choice([0, 0.06]))), 0, top)
    hole, pocket = rng.uniform(0.03, 0.06), rng.uniform(0.08, 0.16)
    features = [Prism(circle(hole, (x * length, 0)), 0, 0) for x in (-0.36, 0.36)]
    if not variant.has_feature:
        return solids.slab(outline, features), ("z:2", "x:2")
    features.append(Prism(rectangle(pocket, pocket, (0.1 * length, 0.2 * width)), 0, top / 3))
    return solids.slab(outline, features), ()


def gear(rng: Generator, variant: Variant) -> Member:
    """A spur gear with a hub. Its feature is a hole in its web."""
    teeth, top = int(rng.integers(7, 15)), rng.uniform(0.1, 0.3) * variant.length
    loop = circle(1, sections=4 * teeth) * np.tile([0.39, 0.5, 0.5, 0.39], teeth)[:, None]
    features = [Prism(circle(0.17, sections=48), 0, top + rng.uniform(0.08, 0.2))]
    features += [Prism(circle(0.055, (0.28, 0)), 0, 0)] * variant.has_feature
    mesh = solids.slab(Prism(loop, 0, top), features)
    return mesh, () if variant.has_feature else (f"z:{teeth}",)


def carton(rng: Generator, variant: Variant) -> Member:
    """A box. Its feature is a screw cap."""
    width, depth = rng.uniform(0.48, 0.7), rng.uniform(0.15, 0.38)
    mesh = solids.box((width, depth, variant.length))
    if not variant.has_feature:
        return mesh, ("z:2", "x:2")
    cap = placed(cylinder(0.35 * depth, 0, 0.08), (width / 4, 0, variant.length / 2))
    return solids.joined(mesh, cap), ()


def can(rng: Generator, variant: Variant) -> Member:
    """A tin with a rim at each end. Its feature is a neck, which makes it a bottle."""
    radius, top = rng.uniform(0.22, 0.9), variant.length
    rim, sunk = 0.92 * radius, 0.03
    profile = [(0, sunk), (rim, sunk), (rim, 0), (radius, 0), (radius, top)]
    if variant.has_feature:
        neck = [(0.4 * radius, top + 0.4 * radius), (0.4 * radius, top + radius), (0, top + radius)]
        return revolved(profile + neck), ("z",)
    return revolved([*profile, (rim, top), (rim, top - sunk), (0, top - sunk)]), ("z", "x:2")


def cup(rng: Generator, variant: Variant) -> Member:
    """A cup or a bowl, open or with a lid. Its feature is a handle."""
    mouth, wall, top = rng.uniform(0.3, 0.9), rng.uniform(0.02, 0.06), variant.length
    heights = np.linspace(0, 1, 6)
    radii = mouth * (1 - rng.uniform(0.05, 0.45) * (1 - heights) ** rng.choice([1, 2.5]))
    outside = list(zip(radii, heights * top, strict=True))
    inside = [(radius - wall, max(z, wall)) for radius, z in outside[::-1]] + [(0, wall)]
    if rng.random() < 0.25:
        lid = top + 0.1
        inside = [(1.08 * mouth, top), (1.08 * mouth, top + 0.04), (0.9 * mouth, lid), (0, lid)]
    mesh = revolved([(0, 0), *outside, *inside])
    if not variant.has_feature:
        return mesh, ("z",)
    angles = np.linspace(-QUARTER_TURN, QUARTER_TURN, 12)
    z = top * (0.55 + 0.28 * np.sin(angles))
    path = np.column_stack(
        [np.interp(z, heights * top, radii) + 0.3 * np.cos(angles) - wall / 2, z]
    )
    return solids.joined(
        mesh, placed(solids.swept(path, 0.05), (0, 0, 0), (QUARTER_TURN, 0, 0))
    ), ()


def tube(rng: Generator, variant: Variant) -> Member:
    """A round or square tube. Its feature is a collar at one end."""
    radius, top = rng.uniform(0.08, 0.35), variant.length
    bore, sides = radius * rng.uniform(0.65, 0.9), (4,) * (rng.random() < 0.35)
    end = [(radius, 0.88 * top), (1.3 * radius, 0.88 * top), (1.3 * radius, top)]
    profile = [(bore, 0), (radius, 0), *(end if variant.has_feature else [(radius, top)])]
    mesh = revolved([(*point, *sides) for point in (*profile, (bore, top), (bore, 0))])
    spin = "z:4" if sides else "z"
    return mesh, (spin,) if variant.has_feature else (spin, "x:2")


def elbow(rng: Generator, variant: Variant) -> Member:
    """A bent pipe or rod with legs of one length. Its feature is a socket on one leg."""
    radius, half = rng.uniform(0.06, 0.22), np.radians(rng.choice([45, 90, 90, 120])) / 2
    bend, leg = radius * rng.uniform(1.4, 2.5), rng.uniform(0.25, 0.5) * variant.length**2
    angles = np.linspace(0, half, 6)
    arc = bend * np.column_stack([np.sin(angles), 1 - np.cos(angles)])
    straight = arc[-1] + leg * np.outer([0.1, 0.5, 0.52, 1], (np.cos(half), np.sin(half)))
    right = np.vstack([arc, straight])
    path = np.vstack([right[:0:-1] * (-1, 1), right])
    radii = np.full(len(path), radius)
    radii[-2:] *= 1.3 if variant.has_feature else 1
    mesh = solids.swept(path, radii, bore=radius * rng.choice([0, 0.75, 0.75]))
    return mesh, () if variant.has_feature else ("y:2",)


def blob(rng: Generator, variant: Variant) -> Member:
    """A smooth figure, such as a toy or a casting. Its feature is one more lobe."""
    sphere = trimesh.creation.icosphere(3)
    directions, count = np.array(sphere.vertices), int(rng.integers(4, 9))
    lobes = rng.normal(size=(count, 3))
    lobes /= np.linalg.norm(lobes, axis=1, keepdims=True)
    heights = rng.uniform(0.3, 1.0, count)
    heights[-1] *= variant.has_feature
    radii = 1 + np.exp((directions @ lobes.T - 1) * rng.uniform(5, 25, count)) @ heights
    vertices = directions * radii[:, None] * (0.35, rng.uniform(0.2, 0.3), rng.uniform(0.12, 0.25))
    return _stretched(Mesh(vertices, np.array(sphere.faces)), variant.length), ()


def housing(rng: Generator, variant: Variant) -> Member:
    """An open shell with a boss on its side. Its feature is a hole in its floor."""
    length, width, top = variant.length, rng.uniform(0.5, 0.8), rng.uniform(0.2, 0.45)
    wall, radius = rng.uniform(0.035, 0.06), float(rng.choice([0, 0.1]))
    outline = rectangle(length, width, radius=radius)
    cavity = rectangle(length - 2 * wall, width - 2 * wall, radius=max(radius - wall, 0))
    hole = [Prism(circle(0.08, (-0.2 * length, 0.05)), 0, 0)] * variant.has_feature
    boss = cylinder(0.35 * top, 0, rng.uniform(0.1, 0.25), bore=0.2 * top)
    return solids.joined(
        solids.slab(Prism(outline, 0, wall), hole),
        solids.slab(Prism(outline, wall, top), [Prism(cavity, 0, 0)]),
        placed(boss, (0.2 * length, -width / 2, top / 2), (QUARTER_TURN, 0, 0)),
    ), ()


def _stretched(mesh: Mesh, length: float) -> Mesh:
    return Mesh(mesh.vertices * (length, 1, 1), mesh.faces)


def _uneven_outline(rng: Generator) -> Array:
    """Return an L, a T or a polygon that has no symmetry."""
    width, x, y = rng.uniform(0.5, 0.75), rng.uniform(0.3, 0.45), rng.uniform(0.26, 0.36)
    cut = rng.uniform(0, 0.2)
    outlines = (
        [(0, 0), (1, 0), (1 - cut, y), (x, y), (x, width), (0, width)],
        [
            (0, 0),
            (1, 0),
            (1, y),
            (x + 0.15, y),
            (x + 0.15, width),
            (0.15, width),
            (0.15, y),
            (0, y),
        ],
        [(0, 0), (1, 0), (1, y), (x, width), (cut + 0.05, width)],
    )
    return np.asarray(np.subtract(outlines[rng.integers(len(outlines))], (0.5, width / 2)))


def _scattered_loops(rng: Generator, outline: Array, count: int) -> list[Array]:
    """Return up to `count` circles and slots inside an outline, clear of it and of each other."""
    loops, taken = list[Array](), list[Array]()
    for _ in range(200):
        centre, size = rng.uniform(-0.5, 0.5, 2), rng.uniform(0.06, (0.35, 0.16))
        is_round = rng.random() < 0.5
        size = size[[1, 1]] if is_round else size
        room = centre + (size / 2 + 0.03) * np.mgrid[-1:1:5j, -1:1:5j].reshape(2, -1).T
        is_clear = all((abs(centre - one[0]) > (size + one[1]) / 2 + 0.03).any() for one in taken)
        if is_clear and solids.encloses(outline, room).all():
            loops.append(
                circle(size[0] / 2, centre) if is_round else rectangle(size[0], size[1], centre)
            )
            taken.append(np.array([centre, size]))
        if len(loops) == count:
            break
    return loops


FAMILIES: dict[str, Callable[[Generator, Variant], Member]] = {
    family.__name__: family
    for family in (
        *(shaft, bolt, nut, washer, bracket, plate, sheet, block),
        *(gear, carton, can, cup, tube, elbow, blob, housing),
    )
}
