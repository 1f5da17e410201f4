"""The Gemini backend's options, which can be read without importing Google's SDK."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GeminiOptions:
    model: str = "gemini-nano-banana-2.1"
    concurrency: int = 4
    max_requests: float = 200
    timeout_seconds: float = 120.0
    tries: int = 6
    backoff_seconds: float = 2.0
