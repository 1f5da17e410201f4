import numpy as np
import pytest
import trimesh

from afpose_core.files.meshes import read_mesh, write_mesh
from afpose_core.geometry import Mesh
from afpose_core.models.storage import SavedModel
from afpose_core.render.simplify import simplified


def ball_with_guessed_underside():
    ball = trimesh.creation.icosphere(4, 0.05)
    return Mesh(np.array(ball.vertices), np.array(ball.faces), guessed=ball.vertices[:, 2] < -0.02)


@pytest.mark.parametrize("encoding", ["binary", "ascii"])
def test_a_ply_file_keeps_which_vertices_were_guessed(tmp_path, encoding):
    mesh, path = ball_with_guessed_underside(), tmp_path / "ball.ply"
    if encoding == "binary":
        write_mesh(path, mesh, units="m")
    else:
        flags = {"guessed": mesh.guessed.astype(np.uint8)}
        saved = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_attributes=flags, process=False)
        saved.export(path, encoding="ascii")
    assert np.array_equal(read_mesh(path, units="m").guessed, mesh.guessed)


def test_an_ordinary_mesh_has_no_guesses(tmp_path):
    trimesh.creation.box().export(tmp_path / "box.ply")
    mesh = read_mesh(tmp_path / "box.ply", units="m")
    assert mesh.guessed is None
    assert mesh.guessed_faces.tolist() == [False] * 12


def test_a_simplified_mesh_is_guessed_in_the_same_places():
    light = simplified(ball_with_guessed_underside(), triangles=600)
    heights = light.vertices[light.faces, 2].mean(axis=1)
    assert len(light.faces) <= 600
    assert light.guessed_faces[heights < -0.026].all()
    assert not light.guessed_faces[heights > -0.014].any()


def test_a_model_keeps_the_guesses_of_its_mesh(tmp_path, afpose):
    mesh = ball_with_guessed_underside()
    write_mesh(tmp_path / "ball.ply", mesh, units="m")
    afpose(
        *("import-mesh", tmp_path / "ball.ply", "--units", "m", "--symmetry", "none"),
        *("--out", tmp_path / "model"),
    )
    assert np.array_equal(SavedModel.load(tmp_path / "model").mesh("ball").guessed, mesh.guessed)
