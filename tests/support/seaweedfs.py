"""A real S3 server on loopback, and a proxy before it that records requests and can spoil them."""

import http.client
import os
import secrets
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import httpx

from tests.support.services import eventually, free_port, started

WEED = shutil.which("weed") or shutil.which(Path(__file__).parents[2] / ".venv/seaweedfs/bin/weed")
BUCKET = "lab"


@dataclass(frozen=True)
class S3:
    port: int
    filer_port: int
    """That of SeaweedFS's own interface, which takes files faster."""
    key: str
    secret: str

    def variables(self, port=None):
        """The environment of a client, which then asks nobody else for credentials, and uses no proxy."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1,localhost",
        }

    def files(self):
        """An fsspec file system that goes straight to the server."""
        import s3fs

        endpoint = f"http://127.0.0.1:{self.port}"
        options = {"use_listings_cache": False, "client_kwargs": {"region_name": "us-east-1"}}
        return s3fs.S3FileSystem(key=self.key, secret=self.secret, endpoint_url=endpoint, **options)


@contextmanager
def seaweedfs(folder):
    """Run SeaweedFS with its data in `folder`, and with the one bucket `BUCKET`."""
    server = S3(free_port(), free_port(), "tester", secrets.token_hex(16))
    command = [WEED, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += [f"-dir={folder}", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-master.raftHashicorp"]
    command += [f"-s3.port={server.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
    command += [f"-filer.port={server.filer_port}", f"-filer.port.grpc={free_port()}", "-filer.saveToFilerLimit=64"]
    for part in ("master", "volume"):
        command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **server.variables()}
    with started(command, environment, folder) as process:
        eventually(lambda: httpx.get(f"http://127.0.0.1:{server.port}", trust_env=False), process)
        server.files().mkdir(BUCKET)
        yield server


@dataclass(frozen=True)
class Request:
    method: str
    """HTTP's, or LIST for the first page of a listing and PAGE for a later one."""
    key: str
    """The key or the prefix, with its bucket."""


class Proxy(ThreadingHTTPServer):
    """Passes requests on to a server. `spoil` is asked about each, and may give a status, or "cut" to end it midway."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = server
        self.requests = []
        self.spoil = lambda request: None

    def keys(self, method, within=""):
        return [request.key for request in self.requests if request.method == method and within in request.key]

    def handle_error(self, request, client_address):
        """Say nothing of a client that was killed."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = self._request()
        self.server.requests.append(request)
        fault = self.server.spoil(request)
        if isinstance(fault, int):
            self.send_response(fault)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        connection = http.client.HTTPConnection("127.0.0.1", self.server.target.port)
        connection.request(self.command, self.path, body, dict(self.headers))
        response = connection.getresponse()
        content = response.read()
        connection.close()
        self.close_connection = fault == "cut"
        if fault == "cut" and not content:
            return
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", response.getheader("Content-Length") or len(content))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def _request(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        key = unquote(url.path).strip("/")
        if "list-type" in query:
            return Request("PAGE" if "continuation-token" in query else "LIST", f"{key}/{query.get('prefix', [''])[0]}")
        return Request(self.command, key)

    def log_message(self, *arguments):
        pass


@contextmanager
def proxy_before(server):
    with Proxy(server) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
