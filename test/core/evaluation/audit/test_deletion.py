import PIL.Image

from afpose_core.evaluation.audit.deletion import DeletionTest
from afpose_core.observation import Observation
from afpose_core.saliency import POSE_TASKS
from afpose_core.saliency.explainer import Explainer
from support import DEMO_MODEL
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA


def test_hiding_what_the_default_map_shows_moves_the_pose_far_more_than_chance(
    cat_estimator, cat_frames
):
    explainer, moves, inverses, chances = Explainer(cat_estimator), [], [], []
    for frame in cat_frames.frames[::60]:
        seen = Observation(frame.read_image(), frame.camera)
        found = cat_estimator.detect(seen)[0]
        maps, deletion = (
            explainer.explain(seen.image, seen.camera, found),
            DeletionTest(cat_estimator, seen, found),
        )
        moves.append(deletion.by_maps(maps))
        inverses.append(deletion.by_maps({task: 255 - heat for task, heat in maps.items()}))
        chances.append(deletion.by_chance)
    for task in POSE_TASKS:
        best, worst, chance = (
            sum(one[task] for one in runs) for runs in (moves, inverses, chances)
        )
        assert best > 2 * chance > 2 * worst


def test_the_locators_map_is_tested_on_the_locator_which_has_no_rotation(afpose, tmp_path):
    PIL.Image.fromarray(photograph(eye(0.6), [on_table()])[0]).save(image := tmp_path / "a.png")
    words = (
        "--camera",
        f"{CAMERA.fx},{CAMERA.fy},{CAMERA.cx},{CAMERA.cy}",
        "--out",
        tmp_path / "out",
    )
    printed = afpose(
        "explain", DEMO_MODEL, image, *words, "--method", "detector-grad-cam", "--deletion"
    )
    *cells, by_map, by_chance, _ = map(str.strip, printed.splitlines()[-1].split("|")[1:-1])
    assert cells == ["detector-grad-cam", "1", "n/a", "n/a", "n/a"]
    assert float(by_map) > float(by_chance) > 0
