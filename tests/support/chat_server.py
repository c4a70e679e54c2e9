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


def pictures_in(request):
    return len(request["messages"][0]["content"]) - 1


def prompt_of(request):
    return request["messages"][0]["content"][-1]["text"]


def openai_reasoning_model(request):
    """It names one refused field at a time."""
    if "max_tokens" in request:
        said = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        return 400, {"error": {"message": said, "param": "max_tokens", "code": "unsupported_parameter"}}
    if request.get("temperature", 1) != 1:
        said = "Unsupported value: 'temperature' does not support 0 with this model."
        return 400, {"error": {"message": said, "param": "temperature", "code": "unsupported_value"}}
    return describe(request)


def ollama_with_qwen(request):
    """A picture takes 1,024 tokens of a context of 4,096. The runner's error is passed on as text."""
    tokens = 1024 * pictures_in(request) + 69
    if tokens <= 4096:
        return describe(request)
    said = f"request ({tokens} tokens) exceeds the available context size (4096 tokens), try increasing it"
    error = {"code": 400, "message": said, "type": "exceed_context_size_error", "n_ctx": 4096}
    return 400, {"error": {"message": json.dumps({"error": error})}}


def gemini_limit(period, seconds):
    """Its 429, which is a list and has no Retry-After."""
    quota = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [quota]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
    ]
    return 429, [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}]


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
