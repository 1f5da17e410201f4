"""A stand-in for Gemini's HTTP service on the loopback address, for the real SDK to call."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

KEY = "test-key-5f3a9c"


def picture(image, thought=None, kind="png"):
    def part(pixels):
        data = base64.b64encode(cv2.imencode(f".{kind}", pixels)[1]).decode()
        return {"inlineData": {"mimeType": f"image/{kind}", "data": data}}

    parts = [part(image), *([] if thought is None else [{**part(thought), "thought": True}])]
    return 200, {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]
    }


def failure(code, message="no"):
    return lambda _: (code, {"error": {"code": code, "message": message, "status": "ERROR"}})


def no_image(_):
    return 200, {"candidates": [{"finishReason": "NO_IMAGE"}]}


def unsafe(_):
    return 200, {"candidates": [{"finishReason": "IMAGE_SAFETY"}]}


def blocked(_):
    return 200, {"promptFeedback": {"blockReason": "SAFETY"}}


def too_late(image):
    time.sleep(1.5)
    return picture(image)


class GeminiServer(ThreadingHTTPServer):
    """Answers with each of `script` in turn, and then always with its last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests = [], []
        self.lock, self.busy, self.busiest = threading.Lock(), 0, 0

    def handle_error(self, request, client_address):
        """A client that has timed out has hung up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            answer = server.script[min(len(server.requests), len(server.script) - 1)]
            server.requests.append((self.path, self.headers, body))
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        data = base64.urlsafe_b64decode(body["contents"][0]["parts"][0]["inlineData"]["data"])
        code, document = answer(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))
        with server.lock:
            server.busy -= 1
        text = document if isinstance(document, bytes) else json.dumps(document).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass
