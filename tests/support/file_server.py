"""A loopback HTTP server that stands in for a publisher or the hub."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_files(files):
    """Yields the address and the list of paths asked for.

    A value is the body, or (body, headers and status), or a function that gives either for a method and its headers.
    """
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            found = files.get(self.path, (b"", {"X-Error-Code": "EntryNotFound"}))
            found = found(self.command, self.headers) if callable(found) else found
            body, overrides = found if isinstance(found, tuple) else (found, {})
            self.send_response(overrides.get("status", 200 if self.path in files else 404))
            headers = {"Content-Length": len(body), "ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": "a" * 40}
            for name, value in (headers | overrides).items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def publish(files, repo, commit, contents, revisions=None):
    """A commit of a model on the hub, under its own name and as main, or under `revisions` alone."""
    for revision in revisions or (commit, "main"):
        for name, body in contents.items():
            files[f"/{repo}/resolve/{revision}/{name}"] = (body, {"X-Repo-Commit": commit})
