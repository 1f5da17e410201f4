import codecs
import re
import time
import zipfile

import numpy as np
import PIL.Image
import pytest
import trimesh
from scipy.spatial.distance import pdist

from afpose_core.errors import AfposeError
from afpose_core.files.meshes import read_mesh, up_axis
from afpose_core.geometry import Mesh

BOUNDS = np.array([(0, 10, 20), (30, 50, 70)])


def box():
    return trimesh.creation.box(bounds=BOUNDS)


def printed_box():
    picture, mesh = np.zeros((8, 8, 3), np.uint8), box()
    picture[:4], picture[4:] = (255, 0, 0), (0, 0, 255)
    coordinates = (mesh.vertices[:, [0, 2]] - (0, 20)) / (40, 60) + 0.1
    mesh.visual = trimesh.visual.TextureVisuals(coordinates, image=PIL.Image.fromarray(picture))
    return mesh


def dae(metres, up="Z_UP", shift=0, diffuse="<color>1 0 0 1</color>"):
    mesh = printed_box()
    vertices, uv, faces = (
        " ".join(map(str, one.ravel())) for one in (mesh.vertices, mesh.visual.uv, mesh.faces)
    )
    image = "<image id='i'><init_from>../textures/my%20print.png</init_from></image>"
    sampler = """<newparam sid="f"><surface type="2D"><init_from>i</init_from></surface></newparam>
      <newparam sid="s"><sampler2D><source>f</source></sampler2D></newparam>"""
    textured = "texture" in diffuse
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
    <asset><unit name="unit" meter="{metres}"/><up_axis>{up}</up_axis></asset>
    <library_images>{image * textured}</library_images>
    <library_effects><effect id="e"><profile_COMMON>{sampler * textured}<technique sid="t">
      <phong><diffuse>{diffuse}</diffuse></phong></technique></profile_COMMON></effect>
    </library_effects>
    <library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
    <library_geometries><geometry id="g"><mesh>
      <source id="p"><float_array id="pa">{vertices}</float_array><technique_common>
        <accessor source="#pa" stride="3"><param name="X"/><param name="Y"/><param name="Z"/>
        </accessor></technique_common></source>
      <source id="u"><float_array id="ua">{uv}</float_array><technique_common>
        <accessor source="#ua" stride="2"><param name="S"/><param name="T"/></accessor>
        </technique_common></source>
      <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
      <triangles count="12" material="m"><input semantic="VERTEX" source="#v" offset="0"/>
        <input semantic="TEXCOORD" source="#u" offset="0"/><p>{faces}</p></triangles>
    </mesh></geometry></library_geometries>
    <library_visual_scenes><visual_scene id="w"><node><translate>{shift} 0 0</translate>
      <instance_geometry url="#g"><bind_material><technique_common>
        <instance_material symbol="m" target="#m"/></technique_common></bind_material>
      </instance_geometry></node></visual_scene></library_visual_scenes>
    <scene><instance_visual_scene url="#w"/></scene></COLLADA>"""


@pytest.mark.parametrize("up", ["Z_UP", "Y_UP"])
@pytest.mark.parametrize(
    ("metres", "units", "scale"),
    [(0.0254, None, 0.0254), (0.01, "m", 0.01), (0.001, "mm", 0.001), (1, "mm", 0.001)],
)
def test_a_dae_is_scaled_by_its_unit_and_not_turned_by_its_up_axis(
    tmp_path, up, metres, units, scale
):
    (tmp_path / "a.DAE").write_text(dae(metres, up, shift=5))
    mesh = read_mesh(tmp_path / "a.DAE", units=units)
    assert np.allclose(mesh.bounds, np.add(BOUNDS, (5, 0, 0)) * scale)
    assert mesh.colours is None


def test_units_that_contradict_the_files_are_refused(tmp_path):
    (tmp_path / "a.dae").write_text(dae(0.0254))
    with pytest.raises(AfposeError, match=r"25\.4 mm, not cm"):
        read_mesh(tmp_path / "a.dae", units="cm")


def test_a_daes_texture_is_found_in_its_package(tmp_path):
    for folder in ("meshes", "textures"):
        (tmp_path / folder).mkdir()
    path = tmp_path / "meshes" / "a.dae"
    path.write_text(dae(0.001, diffuse='<texture texture="s" texcoord="uv"/>'))
    with pytest.raises(AfposeError, match=r"print\.png, which is missing"):
        read_mesh(path, units=None)
    printed_box().visual.material.image.save(tmp_path / "textures" / "my print.png")
    mesh = read_mesh(path, units=None)
    assert np.array_equal(mesh.colours[:, 0] > 128, mesh.vertices[:, 2] > 0.05)


@pytest.mark.parametrize(
    ("unit", "scale"), [("millimeter", 0.001), ("inch", 0.0254), ("micron", 1e-6)]
)
def test_a_3mf_is_scaled_by_its_unit(tmp_path, unit, scale):
    box().export(tmp_path / "mm.3mf")
    with (
        zipfile.ZipFile(tmp_path / "mm.3mf") as old,
        zipfile.ZipFile(tmp_path / "a.3mf", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"millimeter", unit.encode()))
    assert np.allclose(read_mesh(tmp_path / "a.3mf", units=None).bounds / scale, BOUNDS)


STEP_BALL = """ISO-10303-21;
HEADER;
FILE_DESCRIPTION((''),'2;1');
FILE_NAME('','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));
ENDSEC;
DATA;
#1=APPLICATION_CONTEXT('');
#2=PRODUCT_CONTEXT('',#1,'mechanical');
#3=PRODUCT('ball','ball','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3);
#5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('design','',#4,#5);
#7=PRODUCT_DEFINITION_SHAPE('','',#6);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);
#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#20);
#10=MANIFOLD_SOLID_BREP('',#11);
#11=CLOSED_SHELL('',(#12));
#12=ADVANCED_FACE('',(#13),#17,.T.);
#13=FACE_BOUND('',#14,.T.);
#14=VERTEX_LOOP('',#15);
#15=VERTEX_POINT('',#16);
#16=CARTESIAN_POINT('',(1.,2.,-2.));
#17=SPHERICAL_SURFACE('',#18,5.);
#18=AXIS2_PLACEMENT_3D('',#19,$,$);
#19=CARTESIAN_POINT('',(1.,2.,3.));
#20=(GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#21,#22))
REPRESENTATION_CONTEXT('',''));
#21=(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.));
#22=(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.));
ENDSEC;
END-ISO-10303-21;
"""


@pytest.mark.parametrize(
    ("prefix", "units", "scale"), [("MILLI", "mm", 0.001), ("CENTI", None, 0.01)]
)
def test_a_step_file_keeps_its_size_frame_and_curves(tmp_path, prefix, units, scale):
    (tmp_path / "a.step").write_text(STEP_BALL.replace("MILLI", prefix))
    mesh = read_mesh(tmp_path / "a.step", units=units)
    radii = np.linalg.norm(mesh.sample_points(500) / scale - (1, 2, 3), axis=1)
    assert np.allclose(radii, 5, rtol=0.01)


def test_step_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    (tmp_path / "a.stp").write_text(STEP_BALL)
    with pytest.raises(AfposeError, match="`step` extra"):
        read_mesh(tmp_path / "a.stp", units=None)


@pytest.mark.parametrize(
    ("name", "kind", "before", "after"),
    [
        ("a.obj", {"file_type": "obj", "header": None}, codecs.BOM_UTF8, b""),
        ("a.obj", {"file_type": "obj"}, b"mtllib gone.mtl\n", b"v 900 0 0\nv nan 0 0\n"),
        ("a.ply", {"file_type": "ply", "encoding": "ascii"}, codecs.BOM_UTF8, b""),
        ("a.stl", {"file_type": "stl_ascii"}, codecs.BOM_UTF8, b""),
        ("a.stl", {"file_type": "stl"}, b"", b"\n"),
        ("a.stl", {"file_type": "stl"}, b"", b"\r\n"),
    ],
)
def test_what_editors_add_changes_nothing(tmp_path, name, kind, before, after):
    data = box().export(**kind)
    (tmp_path / name).write_bytes(
        before + (data.encode() if isinstance(data, str) else data) + after
    )
    mesh = read_mesh(tmp_path / name, units="mm")
    assert np.allclose(mesh.vertices[mesh.faces] * 1000, box().triangles)
    assert np.allclose(mesh.bounds * 1000, BOUNDS)


def test_an_unused_vertex_is_dropped_with_its_colour(tmp_path):
    vertices = np.vstack([(900, 0, 0), box().vertices])
    colours = np.minimum(vertices, 255).astype(np.uint8)
    stray = trimesh.Trimesh(vertices, box().faces + 1, vertex_colors=colours, process=False)
    stray.export(tmp_path / "a.ply")
    mesh = read_mesh(tmp_path / "a.ply", units="m")
    assert np.array_equal(mesh.vertices, box().vertices)
    assert np.array_equal(mesh.colours, mesh.vertices)


@pytest.mark.parametrize("pattern", ["*.png", "*.mtl"])
def test_an_objs_lost_or_broken_texture_is_named(tmp_path, pattern):
    printed_box().export(tmp_path / "a.obj")
    (lost,) = tmp_path.glob(pattern)
    if lost.suffix == ".png":
        lost.write_bytes(lost.read_bytes()[:45])
        with pytest.raises(AfposeError, match=f"{lost.name}, which cannot be read"):
            read_mesh(tmp_path / "a.obj", units="mm")
    lost.unlink()
    with pytest.raises(AfposeError, match=f"{lost.name}, which is missing"):
        read_mesh(tmp_path / "a.obj", units="mm")


def test_a_plys_lost_texture_is_named_and_nothing_is_logged(tmp_path, caplog):
    data = box().export(file_type="ply", encoding="ascii")
    (tmp_path / "a.ply").write_bytes(re.sub(b"comment .*", b"comment TextureFile print.png", data))
    with pytest.raises(AfposeError, match=r"print\.png, which is missing"):
        read_mesh(tmp_path / "a.ply", units="mm")
    assert not caplog.records


@pytest.mark.parametrize(
    "suffix", ["dae", "3mf", "step", "gltf", "off", "fbx", "iges", "zip", "dxf"]
)
def test_anything_unreadable_is_named_and_prints_nothing(tmp_path, suffix, capfd):
    (tmp_path / f"a.{suffix}").write_bytes(b"<nonsense \xff\x00" * 20)
    with pytest.raises(AfposeError, match=f"a.{suffix}"):
        read_mesh(tmp_path / f"a.{suffix}", units="mm")
    assert capfd.readouterr() == ("", "")


def shapes(count):
    cloud = np.random.default_rng(count).normal(size=(count, 3))
    ball = cloud / np.linalg.norm(cloud, axis=1, keepdims=True)
    ring = cloud * (1, 1, 0) / np.linalg.norm(cloud[:, :2], axis=1, keepdims=True)
    return {
        "cloud": cloud + 100,
        "ball": ball,
        "dome": np.abs(ball) * np.sign(ball) ** (1, 1, 2),
        "tube": ring + np.sign(cloud) * (0, 0, 1),
        "cone": np.vstack([ring, (0, 0, 1.5)]),
        "knob": np.vstack([ball, ring * 0.1 + (0.9, 0, 0), ring[:, ::-1] * 0.3 + (0, 0.75, 0.3)]),
    }


@pytest.mark.parametrize("count", [5, 60, 3000])
def test_the_diameter_is_exact(count):
    for points in shapes(count).values():
        assert Mesh(points, np.zeros((0, 3), int)).diameter == pytest.approx(
            pdist(points).max(), 1e-9
        )


@pytest.mark.parametrize("shape", ["ball", "cone"])
def test_a_large_round_meshs_diameter_takes_little_time(shape):
    points, started = shapes(120_000)[shape], time.process_time()
    assert Mesh(points, np.zeros((0, 3), int)).diameter == pytest.approx(2)
    # Comparing every pair takes over half a minute.
    assert time.process_time() - started < 10


def test_gltf_is_in_metres_with_y_up_and_keeps_its_own_frame(tmp_path):
    box().export(path := tmp_path / "a.GLB", file_type="glb")
    assert np.allclose(read_mesh(path, units=None).bounds, BOUNDS)
    assert np.allclose(read_mesh(path, units="mm").bounds, BOUNDS / 1000)
    assert (up_axis(path), up_axis(path.with_suffix(".stl"))) == ("y", "z")


def test_units_as_a_number(tmp_path):
    box().export(path := tmp_path / "a.stl")
    assert np.allclose(read_mesh(path, units="1e-4").bounds, BOUNDS / 10_000)
    for units in ("0", "-1", "nan", "feet"):
        with pytest.raises(AfposeError, match="--units must be"):
            read_mesh(path, units=units)
