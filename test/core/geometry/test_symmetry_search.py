"""Symmetries of meshes as users have them: placed anywhere, coarse or fine, drawn or scanned."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from trimesh.creation import annulus, box, cone, cylinder, icosahedron, icosphere, revolve, torus

from afpose_core.datasets.parts import load_part
from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.near_symmetries import near_symmetries
from afpose_core.geometry.rotations import angle_between
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.synthetic.solids import revolved

SEEDS = range(2)


def at(shape, place, degrees=(0, 0, 0)):
    pose = Pose(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), np.array(place))
    return shape.apply_transform(pose.as_matrix())


def joined(*shapes):
    return trimesh.util.concatenate(shapes)


def beaker(n):
    return revolve([(0, 0), (3, 0), (4, 9), (3.6, 9), (2.7, 0.5), (0, 0.5)], sections=n)


def mug(n):
    return joined(beaker(n), at(torus(2, 0.35, 16, 12), (5.2, 0, 5), (90, 0, 0)))


def gear(teeth):
    turns = (at(box((1.2, 0.5, 1)), (4.3, 0, 0)) for _ in range(teeth))
    turned = (at(tooth, (0, 0, 0), (0, 0, 360 * k / teeth)) for k, tooth in enumerate(turns))
    return joined(cylinder(4, 1, sections=64), *turned)


def studded_block(_):
    return joined(box((10, 6, 3)), at(box((0.6, 0.6, 0.6)), (3, 1, 1.6)))


# Each is built with some number of facets to a circle, and has discrete and continuous symmetries.
SHAPES = {
    "brick": (lambda n: box((9, 6, 3)), 4, 0),
    "square bar": (lambda n: box((3, 3, 10)), 8, 0),
    "cube": (lambda n: box((5, 5, 5)), 24, 0),
    "can": (lambda n: cylinder(3, 9, sections=n), 2, 1),
    "beaker": (beaker, 1, 1),
    "cone": (lambda n: cone(3, 7, sections=n), 1, 1),
    "mug": (mug, 1, 0),
}
DRAWN_SHAPES = SHAPES | {
    "bolt": (lambda n: joined(cylinder(0.4, 7, n), at(cylinder(0.75, 0.5, 6), (0, 0, 3.4))), 6, 0),
    "washer": (lambda n: annulus(2, 4, 0.3, sections=n), 2, 1),
    "pinned": (
        lambda n: joined(cylinder(1, 6, n), at(cylinder(0.2, 3, n), (0, 0, 2), (90, 0, 0))),
        2,
        0,
    ),
    "gear": (lambda n: gear(17), 34, 0),
    "prism": (lambda n: cylinder(3, 4, sections=5), 10, 0),
    "icosahedron": (lambda n: icosahedron(), 60, 0),
    "ball": (lambda n: icosphere(3), 2, 1),
    "studded block": (studded_block, 1, 0),
    "near square": (lambda n: box((5, 5.2, 9)), 4, 0),
    "cross": (
        lambda n: joined(box((9, 2, 2)), *(at(box((2, 3.5, 2)), (0, y, 0)) for y in (-2.75, 2.75))),
        8,
        0,
    ),
    "angle": (
        lambda n: joined(at(box((6, 4, 0.2)), (3, 0, 0.1)), at(box((0.2, 4, 6)), (0.1, 0, 3))),
        2,
        0,
    ),
}


def placed(shape, rng):
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    vertices = (shape.vertices @ rotation.T + rng.normal(0, 20, 3)) * rng.uniform(0.003, 0.03)
    return Mesh(np.array(vertices), np.array(shape.faces))


def scanned(shape, rng):
    """Cut a shape into small triangles, warp it by about 0.4% of its size, and roughen it."""
    size = shape.scale
    fine = trimesh.Trimesh(
        *trimesh.remesh.subdivide_to_size(shape.vertices, shape.faces, size / 18)
    )
    waves = np.sin(fine.vertices @ rng.normal(0, 4 / size, (3, 3)) + rng.uniform(0, 6, 3))
    fine.vertices += size * (0.003 * waves + rng.normal(0, 0.0005, waves.shape))
    return fine


def counts(symmetries):
    return len(symmetries.discrete) + 1, len(symmetries.continuous)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", DRAWN_SHAPES)
def test_a_drawn_mesh_has_its_exact_group_in_any_place_and_tessellation(name, seed):
    rng, (build, *expected) = np.random.default_rng([seed, len(name)]), DRAWN_SHAPES[name]
    mesh = placed(build(int(rng.integers(14, 70))), rng)
    found = find_symmetries(mesh)
    assert counts(found) == tuple(expected)
    surface = mesh.sample_points(20_000)
    for motion in list(zip(*found.transforms(5), strict=True))[-3:]:
        distances = KDTree(surface).query(Pose(*motion).apply(surface[:300]))[0]
        assert np.median(distances) < 0.01 * mesh.diameter


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SHAPES)
def test_a_scan_has_the_group_of_what_was_scanned(name, seed):
    rng, (build, *expected) = np.random.default_rng([seed, len(name)]), SHAPES[name]
    assert counts(find_symmetries(placed(scanned(build(32), rng), rng))) == tuple(expected)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (joined(cylinder(0.7, 7, 32), at(cylinder(1.25, 0.9, 6), (0, 0, 3.95))), (6, 0)),
        (joined(box((6, 3, 10)), at(cylinder(1, 0.8, 24), (1.5, 0, 5.4))), (1, 0)),
    ],
    ids=["hexagon bolt", "carton with a cap"],
)
def test_a_scan_keeps_its_corners_and_what_stands_out_of_it(shape, expected, seed):
    rng = np.random.default_rng(seed)
    assert counts(find_symmetries(placed(scanned(shape, rng), rng))) == expected


def test_a_scan_that_is_closed_by_the_plane_of_the_table_is_still_a_scan():
    tin = scanned(cylinder(4, 3, sections=32), rng := np.random.default_rng(0))
    tin.vertices[:, 2] = tin.vertices[:, 2].clip(-1.4)
    assert find_symmetries(placed(tin, rng)).continuous


@pytest.mark.parametrize(
    ("paint", "expected"),
    [
        (lambda x, y, z: 170 + 8 * x, (2, 1)),
        (lambda x, y, z: np.where(z > 2, 40, 220), (1, 1)),
        (lambda x, y, z: np.where((z > 0) & (x > 1.5), 40, 220), (1, 0)),
    ],
    ids=["shading", "band", "label"],
)
def test_print_rules_out_the_symmetries_that_move_it(paint, expected, tmp_path):
    can = scanned(cylinder(3, 9, sections=32), rng := np.random.default_rng(0))
    colours = np.outer(paint(*can.vertices.T), (1, 0.8, 0.5)).astype(np.uint8)
    write_mesh(tmp_path / "can.ply", replace(placed(can, rng), colours=colours), units="mm")
    part = load_part(tmp_path / "can.ply", units="mm", symmetry=["auto"])
    assert counts(part.symmetries) == expected
    assert counts(find_symmetries(part.mesh)) == (2, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_block_with_a_stud_is_nearly_symmetric_under_half_turns(seed):
    mesh = placed(studded_block(0), np.random.default_rng(seed))
    near = near_symmetries(mesh, min_overlap=0.9)
    angles = [np.degrees(angle_between(pose.rotation, np.eye(3))) for pose in near]
    assert angles == pytest.approx([180] * 3, abs=1)
    corners = mesh.vertices[:8]
    for pose in near:
        assert KDTree(corners).query(pose.apply(corners))[0].max() < 0.01 * mesh.diameter


def test_a_mug_is_nearly_symmetric_in_steps_about_its_axis():
    shape = mug(40)
    near = near_symmetries(Mesh(np.array(shape.vertices), np.array(shape.faces)))
    assert len(near) >= 6
    axis = np.array([[0, 0, 0], [0, 0, 9.0]])
    assert all(np.abs(pose.apply(axis) - axis).max() < 0.2 for pose in near)


def test_true_symmetries_are_not_near_symmetries():
    assert near_symmetries(placed(box((9, 6, 3)), np.random.default_rng(0))) == []


def test_a_socket_screw_is_nearly_symmetric_halfway_between_its_symmetries():
    profile = [
        (0, -4),
        (0.6, -4),
        (0.6, 0),
        (1, 0),
        (1, 1.2),
        (0.5, 1.2, 6),
        (0.5, 0.4, 6),
        (0, 0.4),
    ]
    mesh = revolved(profile)
    assert len(find_symmetries(mesh).discrete) == 5
    angles = [np.degrees(angle_between(x.rotation, np.eye(3))) for x in near_symmetries(mesh)]
    assert [angle % 60 for angle in angles] == pytest.approx([30], abs=3)
