"""The real SDK, against a server on the loopback address."""

import json
import shutil
import sqlite3
import threading
import time
import traceback
from contextlib import closing

import cv2
import numpy as np
import pytest

from afpose_core.errors import InpaintError
from afpose_core.files.cache import write_cached
from afpose_core.files.images import read_image
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.inpainters.gemini import GeminiInpainter
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.markers.inpainters.options import GeminiOptions
from afpose_core.markers.removal.cleaning import MarkedFrame, clean_frame
from afpose_core.markers.removal.masks import band
from afpose_core.render.rasteriser import rasterise
from afpose_ros.cli.main import main
from support import gemini
from support.synthetic import BOARD, CAMERA, PART, board_frame, view_of, write_board_dataset

IMAGE, SHEET = board_frame(view_of(0)), Sheet.from_board(BOARD, view_of(0), CAMERA)
PROTECTED = rasterise(PART.mesh, view_of(0), CAMERA).mask
BAND = band([SHEET], CAMERA.size)


@pytest.fixture
def server(monkeypatch, tmp_path):
    with gemini.GeminiServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GOOGLE_API_KEY", gemini.KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("GEMINI_API_KEY", raising=False)
        yield server
        server.shutdown()


def cleaned(image):
    return clean_frame(MarkedFrame(image), LocalInpainter()).image


def large(image):
    return gemini.picture(
        cv2.resize(cleaned(image), (1200, 896), interpolation=cv2.INTER_CUBIC), thought=image * 0
    )


def clean(image=IMAGE, **options):
    inpainter = GeminiInpainter(GeminiOptions(**{"backoff_seconds": 0.01, "tries": 3, **options}))
    return clean_frame(MarkedFrame(image, SHEET, PROTECTED), inpainter)


def test_a_1200_by_896_answer_is_composited_inside_the_mask_only(server):
    server.script = [large]
    outcome = clean()
    changed = (outcome.image != IMAGE).any(axis=2)
    assert changed[BAND].mean() > 0.8
    assert not changed[
        PROTECTED | ~cv2.dilate(BAND.view(np.uint8), np.ones((5, 5))).astype(bool)
    ].any()
    ((path, headers, body),) = server.requests
    assert path == "/v1beta/models/gemini-nano-banana-2.1:generateContent"
    assert headers["x-goog-api-key"] == gemini.KEY
    assert body["generationConfig"] == {
        "responseModalities": ["IMAGE"],
        "imageConfig": {"aspectRatio": "4:3"},
    }


def test_a_shifted_zoomed_and_darker_answer_is_registered_to_a_fraction_of_a_pixel(server):
    wanted, warp = cleaned(IMAGE), np.array([[1.01, 0.002, 6.4], [-0.002, 1.005, -9.3]])
    moved = cv2.warpAffine(
        wanted, warp, (640, 480), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    server.script = [lambda _: gemini.picture((moved[..., ::-1] * 0.9).astype(np.uint8))]
    outcome = clean()
    inner = cv2.erode(BAND.view(np.uint8), np.ones((9, 9))).astype(bool)
    assert outcome.measures["misalignment_px"] < 0.2
    # One pixel off would differ this much.
    bound = cv2.absdiff(wanted, np.roll(wanted, 1, axis=1))[inner].mean()
    assert cv2.absdiff(outcome.image, wanted)[inner].mean() < 0.6 * bound


def test_an_answer_that_redraws_more_than_the_markers_is_still_registered(server):
    answer = np.roll(cleaned(IMAGE), (3, -5), axis=(0, 1))
    answer[:, :130] = answer[::-1, :130]
    server.script = [lambda _: gemini.picture(answer[..., ::-1])]
    assert clean().measures["misalignment_px"] < 0.2


def unrelated(image):
    return gemini.picture(np.random.default_rng(0).integers(0, 255, image.shape, np.uint8))


@pytest.mark.parametrize(
    ("answer", "reason"), [(gemini.picture, "markers remain"), (unrelated, "same scene")]
)
def test_a_failed_picture_is_tried_twice_and_never_paid_for_again(server, answer, reason):
    server.script = [answer]
    for outcome in (clean(), clean()):
        assert outcome.image is None
        assert reason in outcome.failure
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (gemini.no_image, "NO_IMAGE"),
        (gemini.unsafe, "IMAGE_SAFETY"),
        (gemini.blocked, "blocked the request: SAFETY"),
    ],
)
def test_a_new_run_asks_again_after_a_refusal_but_not_after_a_picture(server, answer, reason):
    server.script = [answer, answer, answer, large]
    assert reason in clean().failure
    assert len(server.requests) == 2
    for _ in range(2):
        assert clean().image is not None
        assert len(server.requests) == 4


def test_a_cache_entry_that_is_no_picture_is_asked_again(server):
    write_cached(GeminiInpainter(GeminiOptions())._cache_key(IMAGE, 0), b"refused: NO_IMAGE")
    server.script = [large]
    assert clean().attempts == 1


@pytest.mark.parametrize(
    "trouble", [gemini.failure(429), gemini.failure(500), gemini.too_late, gemini.picture]
)
def test_passing_trouble_is_retried(server, trouble):
    ready = large(IMAGE[..., ::-1].copy())
    server.script = [trouble, lambda _: ready]
    assert clean(timeout_seconds=1).image is not None
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "requests", "fault"),
    [
        (
            gemini.failure(400, f"API key not valid: {gemini.KEY}"),
            1,
            "refused the key in GOOGLE_API_KEY",
        ),
        (gemini.failure(404), 1, "retired or unknown"),
        (gemini.failure(503), 3, "failed 3 times"),
        (lambda _: (200, b"<html>Sign in</html>"), 3, "not Gemini's JSON"),
        (lambda _: (200, b"[1]"), 3, "not Gemini's JSON"),
        (lambda _: (200, b"{}"), 3, "not Gemini's JSON"),
        (lambda _: (502, b"<html>Bad gateway</html>"), 3, "502"),
    ],
)
def test_lasting_trouble_stops_the_job_without_showing_the_key(
    server, caplog, answer, requests, fault
):
    server.script = [answer]
    with pytest.raises(InpaintError, match=fault) as caught:
        clean()
    assert len(server.requests) == requests
    assert gemini.KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_nothing_is_sent_without_a_key_or_without_naming_the_backend(
    server, afpose, tmp_path, monkeypatch
):
    source = write_board_dataset(tmp_path / "source", count=2)
    afpose("inpaint", source, "--out", tmp_path / "local")
    monkeypatch.delenv("GOOGLE_API_KEY")
    command = "inpaint", source, "--out", tmp_path / "clean", "--backend", "gemini"
    assert json.loads(afpose(*command, "--dry-run", "--json")) == {
        "frames": 2,
        "with_markers": 2,
        "requests": 2,
    }
    assert "needs a key" in afpose(*command, status=2)
    assert server.requests == []


def test_a_limited_run_resumes_within_its_concurrency_and_stores_no_key(
    server, afpose, board_dataset, tmp_path
):
    def slow(image):
        time.sleep(0.1)
        return gemini.picture(cleaned(image))

    server.script = [slow]
    backend = "--backend", "gemini", "--concurrency", 3
    command = "inpaint", board_dataset, "--out", tmp_path / "clean", *backend
    assert "limit of 5 requests" in afpose(*command, "--max-requests", 5, status=2)
    assert len(server.requests) == 5
    assert json.loads(afpose(*command, "--json"))["cleaned"] == 12
    assert len(server.requests) == 12
    assert 1 < server.busiest <= 3
    assert not any(
        gemini.KEY.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()
    )


def test_a_job_says_what_it_needs_and_a_resumed_one_asks_again_for_a_refused_frame(
    server, afpose, tmp_path, capsys
):
    source = write_board_dataset(tmp_path / "source", count=2)
    command = "inpaint", source, "--out", tmp_path / "clean", "--backend", "gemini"
    server.script = [gemini.no_image, gemini.no_image, large]
    afpose(*command, "--concurrency", 1, "--max-requests", 2, status=2)
    assert main([*map(str, command), "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["cleaned"] == 2
    assert "needs 2 requests, and more for retries. This run stops at 200" in err


@pytest.mark.parametrize(("kind", "scale"), [("jpeg", 1), ("png", 1), ("png", 257), ("webp", 1)])
def test_a_reply_keeps_its_colours_in_any_format(server, afpose, tmp_path, kind, scale):
    source = write_board_dataset(tmp_path / "source", count=2)

    def reddened(bgr):
        reply = cleaned(bgr)
        reply[(reply != bgr).any(axis=2)] = (40, 60, 200)
        return gemini.picture(reply if scale == 1 else reply * np.uint16(scale), kind=kind)

    server.script = [reddened]
    afpose("inpaint", source, "--out", tmp_path / "clean", "--backend", "gemini")
    result = read_image(next((tmp_path / "clean").rglob("rgb/000000.png")))
    assert np.median(result[BAND & ~PROTECTED], axis=0) == pytest.approx((200, 60, 40), abs=12)


@pytest.fixture
def earlier_work(server, afpose, tmp_path):
    """A command that 0.2.0 left unfinished, after it had paid for one of two frames."""
    source = write_board_dataset(tmp_path / "source", count=2)
    command = "inpaint", source, "--out", tmp_path / "clean", "--backend", "gemini"
    server.script = [large]
    afpose(*command, "--concurrency", 1, "--max-requests", 1, status=2)
    (work := tmp_path / "clean.partial").joinpath("journal.sqlite").unlink()
    job = {"source": str(source), "backend": "gemini", "checks": 2}
    job["afpose_writes"] = ["ledger.sqlite", "ledger.sqlite-*", "output", "report", "pairs"]
    (work / "job.json").write_text(json.dumps(job))
    done = str(next((work / "output/clean").rglob("rgb/*.png")).relative_to(work / "output/clean"))
    with closing(sqlite3.connect(work / "ledger.sqlite", isolation_level=None)) as ledger:
        ledger.execute("CREATE TABLE frames (key PRIMARY KEY, name, attempts, failure, measures)")
        ledger.execute("INSERT INTO frames VALUES (?, ?, 1, '', '{}')", (done, done))
    return command


def test_an_earlier_releases_work_is_finished_without_paying_twice(
    server, afpose, earlier_work, tmp_path
):
    assert json.loads(afpose(*earlier_work, "--json"))["cleaned"] == 2
    assert len(server.requests) == 2
    assert not (tmp_path / "clean.partial").exists()


def test_an_earlier_releases_work_is_kept_if_nothing_else_holds_what_was_paid_for(
    server, afpose, earlier_work, tmp_path
):
    shutil.rmtree(tmp_path / "cache")
    for options in ((), ("--overwrite",), ("--backend", "local")):
        assert "got from Gemini" in afpose(*earlier_work, *options, status=2)
    assert len([*(tmp_path / "clean.partial").rglob("rgb/*.png")]) == len(server.requests) == 1
