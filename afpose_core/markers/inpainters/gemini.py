"""The inpainter that sends frames to Google's Gemini image model."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import numpy as np
import tenacity
from google import genai
from google.genai import errors, types

from afpose_core.arrays import Image, Mask
from afpose_core.errors import FrameRefusedError, ImageError, InpaintError, RequestLimitError
from afpose_core.files.cache import read_cached, write_cached
from afpose_core.files.images import AS_RGB, decode_pixels, encode_png
from afpose_core.files.sensors import as_eight_bits, white_level
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.inpainters.options import GeminiOptions

PROMPT = (
    "Edit this photograph. It contains printed fiducial markers: black squares with white "
    "patterns, on white paper. Replace every one of them, even if partly hidden, and the white "
    "paper around them, with flat everyday clutter that suits the rest of the scene, such as "
    "magazines, leaflets or cloth, in the same perspective and light. Draw nothing that resembles "
    "a marker, a QR code or a grid. Change nothing else: every object keeps its exact position, "
    "size, shape and colour, including objects in front of the markers. Do not crop, zoom, rotate "
    "or shift the picture."
)
ASPECT_RATIOS = ("1:1", "2:3", "3:2", "3:4", "4:3", "4:5", "5:4", "9:16", "16:9", "21:9")
KEY_VARIABLES = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
FOREIGN_REPLY = "the reply is not Gemini's JSON: is a proxy in the way?"


class _TransientError(InpaintError):
    """The service may answer if it is asked again."""


class GeminiInpainter:
    name = "gemini"
    attempts = 2
    exact = False

    def __init__(self, options: GeminiOptions) -> None:
        self.options, self.workers = options, options.concurrency
        self.max_requests: float | None = options.max_requests
        self._requests = self._cache_hits = 0
        self._lock = threading.Lock()
        self._client: genai.Client | None = None
        self._frame_locks = [threading.Lock() for _ in range(256)]

    def needs_request(self, image: Image) -> bool:
        return all(reply is None for reply in self._cached(image).values())

    def paint(self, image: Image, sheets: Sequence[Sheet], mask: Mask, rejected: int) -> Image:
        # Identical frames wait for each other, so that the later finds the earlier's answer.
        with self._frame_locks[int(self._cache_key(image, 0)[-2:], 16)]:
            cached = self._cached(image)
            answers = [answer for answer in cached.values() if answer is not None]
            if rejected < len(answers):
                with self._lock:
                    self._cache_hits += 1
                return answers[rejected]
            picture = _decoded(answer := self._ask_with_retries(image))
            write_cached(next(key for key, held in cached.items() if held is None), answer)
            return picture

    def summary(self) -> dict[str, object]:
        return {"model": self.options.model, "requests": self._requests, "cached": self._cache_hits}

    def _cached(self, image: Image) -> dict[str, Image | None]:
        """Return the cache key of each attempt at a frame, and the reply that it holds, if any."""
        keys = [self._cache_key(image, attempt) for attempt in range(self.attempts)]
        replies: dict[str, Image | None] = dict.fromkeys(keys)
        for key in keys:
            with suppress(FrameRefusedError):
                replies[key] = _decoded(read_cached(key) or b"")
        return replies

    def _cache_key(self, image: Image, attempt: int) -> str:
        facts = repr((self.options.model, PROMPT, attempt, image.shape)).encode()
        return f"gemini/{hashlib.sha256(facts + image.tobytes()).hexdigest()}"

    def _ask_with_retries(self, image: Image) -> bytes:
        """Retry here and not in the SDK, so that every try counts against `max_requests`."""
        pause = self.options.backoff_seconds
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            stop=tenacity.stop_after_attempt(self.options.tries),
            wait=tenacity.wait_exponential(pause, max=60) + tenacity.wait_random(0, pause),
            reraise=True,
        )
        try:
            return retrying(self._ask, image)
        except _TransientError as error:
            raise InpaintError(
                f"Gemini failed {self.options.tries} times ({error}). Run the same command later "
                "to go on from here"
            ) from None

    def _ask(self, image: Image) -> bytes:
        client = self._admit()
        config = types.GenerateContentConfig(
            response_modalities=["IMAGE"],
            image_config=types.ImageConfig(aspect_ratio=nearest_aspect_ratio(image)),
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        contents: Any = [
            types.Part.from_bytes(data=encode_png(image), mime_type="image/png"),
            PROMPT,
        ]
        # No cause is chained, because the SDK's errors hold the request and so the key.
        try:
            response = client.models.generate_content(
                model=self.options.model, contents=contents, config=config
            )
        except errors.APIError as error:
            raise self._explain(error) from None
        except (ValueError, TypeError, AttributeError):
            raise _TransientError(FOREIGN_REPLY) from None
        except Exception as error:
            if not type(error).__module__.startswith("http"):
                raise
            raise _TransientError(f"no answer: {type(error).__name__}") from None
        if not (response.candidates or response.prompt_feedback or response.usage_metadata):
            raise _TransientError(FOREIGN_REPLY)
        return _answer(response)

    def _admit(self) -> genai.Client:
        with self._lock:
            if self._requests >= (limit := self.options.max_requests):
                raise RequestLimitError(
                    f"stopped at the limit of {limit:.0f} requests. Run the same command to go on, "
                    "or raise --max-requests"
                )
            if self._client is None:
                milliseconds = round(self.options.timeout_seconds * 1000)
                http = types.HttpOptions(api_version="v1beta", timeout=milliseconds)
                self._client = genai.Client(vertexai=False, api_key=api_key(), http_options=http)
            self._requests += 1
            return self._client

    def _explain(self, error: errors.APIError) -> InpaintError:
        said = " ".join(f"{error.code} {error.message}".replace(api_key(), "[key]").split())
        if (
            error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
            or error.code >= 500
        ):
            return _TransientError(said)
        if error.code == HTTPStatus.NOT_FOUND:
            return InpaintError(
                f"the model {self.options.model} is retired or unknown: name another with "
                f"--gemini-model ({said})"
            )
        if error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) or "API key" in said:
            return InpaintError(f"Gemini refused the key in {' or '.join(KEY_VARIABLES)} ({said})")
        return InpaintError(f"Gemini refused the request ({said})")


def api_key() -> str:
    for variable in KEY_VARIABLES:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InpaintError(f"the key in {variable} holds characters that no key has")
            return key
    raise InpaintError(f"the gemini backend needs a key in {' or '.join(KEY_VARIABLES)}")


def nearest_aspect_ratio(image: Image) -> str:
    def misfit(ratio: str) -> float:
        across, down = map(int, ratio.split(":"))
        return float(abs(np.log(across / down * image.shape[0] / image.shape[1])))

    return min(ASPECT_RATIOS, key=misfit)


def _answer(response: types.GenerateContentResponse) -> bytes:
    for part in reversed(response.parts or []):
        if not part.thought and part.inline_data and part.inline_data.data:
            return part.inline_data.data
    if response.prompt_feedback and (block := response.prompt_feedback.block_reason):
        raise FrameRefusedError(f"Gemini blocked the request: {block.name}")
    reason = response.candidates[0].finish_reason if response.candidates else None
    raise FrameRefusedError(f"Gemini returned no image: {reason.name if reason else 'no reason'}")


def _decoded(answer: bytes) -> Image:
    try:
        pixels = decode_pixels(answer, "Gemini's image", AS_RGB)
    except ImageError as error:
        raise FrameRefusedError(str(error)) from error
    return as_eight_bits(pixels, white_level(pixels))
