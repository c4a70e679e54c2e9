"""A loopback server with OpenAI's interface, whose replies a test decides."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image


def completion(content, finish_reason="stop", **message):
    return 200, {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}]}


def colour_of(request):
    """The strongest channel of its first picture."""
    url = request["messages"][0]["content"][0]["image_url"]["url"]
    picture = Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))))
    return ("red", "green", "blue")[np.asarray(picture).mean(axis=(0, 1)).argmax()]


def describe(request):
    return completion(f"A {colour_of(request)} scene.")


@dataclass
class ChatServer:
    url: str = ""
    reply: object = describe
    """From a request's body to a status, a body and perhaps headers; or to None, which drops the connection."""
    models: list = field(default_factory=lambda: [{"id": "seer"}])
    requests: list = field(default_factory=list)
    headers: list = field(default_factory=list)


@contextmanager
def chat_server():
    state = ChatServer()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"data": state.models})

        def do_POST(self):
            state.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if reply := state.reply(request) if self.path == "/v1/chat/completions" else (404, "Not Found"):
                self.answer(*reply)

        def answer(self, status, body, headers=None):
            state.headers.append(dict(self.headers))
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield state
        finally:
            server.shutdown()
