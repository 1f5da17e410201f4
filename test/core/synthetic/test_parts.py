"""Generated parts are closed solids, and have the symmetries that they claim."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from afpose_core.geometry import Pose
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.synthetic.families import FAMILIES, Variant
from afpose_core.synthetic.parts import PartRecipe
from afpose_core.synthetic.solids import Prism, circle, rectangle, slab


def volume(mesh):
    return np.einsum("nk,nk->", mesh.vertices[mesh.faces[:, 0]], mesh.face_normals) / 6


def test_a_slab_has_the_volume_of_its_plate_pocket_rib_and_hole():
    features = [
        Prism(rectangle(0.2, 0.2, (-0.3, 0)), 0, 0.04),
        Prism(rectangle(0.05, 0.4), 0, 0.2),
        Prism(circle(0.1, (0.3, 0), sections=4), 0, 0),
    ]
    mesh = slab(Prism(rectangle(1, 0.6), 0, 0.1), features)
    assert volume(mesh) == pytest.approx(0.06 - 0.04 * 0.06 + 0.02 * 0.1 - 0.02 * 0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_part_is_closed_and_faces_outwards(family):
    for seed in range(4):
        mesh = PartRecipe(family, seed, 0.1, Variant(has_feature=seed % 2 == 1)).build().mesh
        area = np.linalg.norm(mesh.face_normals, axis=1).sum()
        assert np.abs(mesh.face_normals.sum(axis=0)).max() < 1e-3 * area
        assert volume(mesh) > 0


@pytest.mark.parametrize("has_feature", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_search_finds_the_symmetries_that_a_part_was_built_with(family, has_feature):
    part = PartRecipe(
        family, 7, 0.1, Variant(has_feature=has_feature), has_arbitrary_frame=True
    ).build()
    found, built = find_symmetries(part.mesh), part.symmetries
    assert len(found.discrete) == len(built.discrete)
    assert len(found.continuous) == len(built.continuous)
    for motion in map(Pose, *built.transforms(5)):
        remainder = found.closest(motion, Pose.identity())
        assert np.abs(remainder.apply(part.mesh.hull) - part.mesh.hull).max() < 0.001


@pytest.mark.parametrize(
    ("recipe", "count"),
    [(PartRecipe("tube", 12, 0.1), 7), (PartRecipe("washer", 20, 0.1, Variant(1, True)), 1)],
    ids=["square tube", "ring with one hole"],
)
def test_the_search_finds_axes_of_surfaces_that_slide_along_themselves(recipe, count):
    assert len(find_symmetries(recipe.build().mesh).discrete) == count


@pytest.mark.parametrize("by_feature", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_near_copy_is_another_shape_of_about_the_same_size(family, by_feature):
    recipe = PartRecipe(family, 3, 0.1)
    one = recipe.build().mesh
    other = recipe.near_copy(np.random.default_rng(0), by_feature=by_feature).build().mesh
    assert volume(other) != pytest.approx(volume(one), rel=1e-3)
    assert other.diameter == pytest.approx(one.diameter, rel=0.5)


def test_a_real_part_differs_from_its_mesh_by_the_stated_error():
    part = PartRecipe("blob", 0, 0.1, mesh_error=0.005, has_arbitrary_frame=True).build()
    distances = KDTree(part.mesh.vertices).query(part.real.vertices)[0]
    assert 0.0002 < distances.max() <= 0.0005 * 3**0.5


def test_print_ends_a_symmetry_only_if_the_mesh_has_it():
    recipe = PartRecipe("can", 0, 0.1, is_printed=True)
    assert not recipe.build().symmetries
    plain = replace(recipe, mesh_lacks_print=True).build()
    assert plain.symmetries
    assert plain.mesh.texture is None
    assert plain.real.texture is not None


@pytest.mark.parametrize(("seed", "has_print"), [(2, True), (3, False)])
def test_a_scan_has_roughly_the_size_and_the_colours_of_its_part(seed, has_print):
    part = PartRecipe("carton", seed, 0.1).scanned().build()
    sizes = np.ptp(part.mesh.bounds, axis=0) / np.ptp(part.real.bounds, axis=0)
    assert 0.001 < np.abs(sizes - 1).max() < 0.08
    assert 1 < np.abs(part.mesh.texture.image - part.real.texture.image.astype(int)).mean() < 60
    assert np.ptp(part.real.texture.image, axis=(0, 1)).any() == has_print
    assert bool(part.symmetries) != has_print
