"""Options that choose an inpainter."""

from argparse import ArgumentParser, Namespace

from afpose_core.markers.inpainters.backends import BACKENDS
from afpose_core.markers.inpainters.options import GeminiOptions
from afpose_ros.cli.options import number


def add_backend(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("inpainting")
    group.add_argument(
        "--backend", choices=BACKENDS, default="local", help="gemini sends frames to Google"
    )
    group.add_argument("--gemini-model", default=GeminiOptions.model, help="default: %(default)s")
    group.add_argument("--concurrency", type=number(int, 1, 64), default=GeminiOptions.concurrency)
    group.add_argument(
        "--max-requests",
        type=number(int, 0),
        default=GeminiOptions.max_requests,
        help="stop after this many requests (default: %(default)s)",
    )
    group.add_argument(
        "--timeout",
        type=number(float, 0.01),
        default=GeminiOptions.timeout_seconds,
        help="seconds for a request",
    )


def gemini_options(arguments: Namespace) -> GeminiOptions:
    return GeminiOptions(
        arguments.gemini_model, arguments.concurrency, arguments.max_requests, arguments.timeout
    )
