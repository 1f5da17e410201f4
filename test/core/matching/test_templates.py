import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from afpose_core.errors import ModelError
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.matching import Templates
from afpose_core.synthetic.solids import box, placed

SIZE = np.array([0.1, 0.06, 0.02])


@pytest.fixture(scope="module")
def block():
    mesh = placed(box(SIZE), (0.3, -0.2, 0.1))
    symmetries = parse_symmetries(["x:2", "y:2"], mesh)
    body = Body("block", mesh.centre, mesh.diameter, symmetries, mesh=mesh)
    return body, Templates.from_body(body)


def test_points_lie_on_the_mesh_about_its_centre(block):
    _, templates = block
    for points, tolerance in ((templates.surface, 1e-6), (templates.outline, 0.002)):
        assert np.abs((np.abs(points[..., :3]) - SIZE / 2).max(axis=2)).max() < tolerance


def test_any_pose_has_an_equivalent_that_shows_its_view(block):
    body, templates = block
    rotations = Rotation.random(200, random_state=0).as_matrix()
    poses = np.dstack([rotations, np.tile([0.1, -0.2, 0.6], (200, 1))])
    views, equivalents = templates.nearest_views(poses)
    for pose, view, equivalent in zip(poses, views, equivalents, strict=True):
        one, other = (body.uncentred(Pose(x[:, :3], x[:, 3])) for x in (pose, equivalent))
        assert body.symmetries.closest(other, one).as_matrix() == pytest.approx(one.as_matrix())
        normals = templates.surface[view, :, 3:] @ equivalent[:, :3].T
        assert (normals @ equivalent[:, 3] < 0).mean() > 0.85


def test_thickness_is_the_way_to_the_far_side(block):
    body, templates = block
    from_above = np.column_stack([np.eye(3), [0, 0, 0.5]])[None]
    thicknesses = templates.thicknesses[templates.nearest_views(from_above)[0][0], 0]
    assert np.median(thicknesses) * body.diameter == pytest.approx(SIZE[2], rel=0.08)


def test_a_body_without_a_mesh_is_refused():
    with pytest.raises(ModelError, match="needs the mesh of ghost"):
        Templates.from_body(Body("ghost", np.zeros(3), 0.1))
