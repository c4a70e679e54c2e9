"""What a server that a test has started says to a client without its password."""

import json
import re
import uuid

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.services import Api

PROBES = {("GET", "/health"), ("GET", "/ready")}
WEBSOCKETS = [
    *("/events/in", "/events/out", "/logs/out"),
    *("/task_runs/subscriptions/scheduled", "/work_pools/reelcap/workers/connect"),
]


def require_closed_to_strangers(api):
    """Every route in the server's own schema but the two probes, and every websocket."""
    routes = {
        (method.upper(), re.sub(r"\{.*?\}", str(uuid.UUID(int=0)), path))
        for path, methods in api.get("/openapi.json")["paths"].items()
        for method in methods
    }
    start_run = f"/deployments/{uuid.UUID(int=0)}/create_flow_run"
    assert ("POST", start_run) in routes and len(routes) > 150
    like_probes = {("POST", "/health"), ("GET", "/variables/name/health"), ("GET", "/variables/name/ready")}
    with httpx.Client(base_url=api.url, trust_env=False, timeout=120) as client:
        assert {route for route in routes | like_probes if client.request(*route).status_code != 401} == PROBES
        for headers in [
            {"Origin": "http://elsewhere.example"},  # and no Content-Type, so that a browser would not ask first
            {"Host": "elsewhere.example"},
            {"Host": "elsewhere.example/api/health?"},
            Api(api.url, "reelcap:wrong").headers,
        ]:
            assert client.post(start_run, content=b"{}", headers=headers).status_code == 401, headers

    for path in WEBSOCKETS:
        url = api.url.replace("http", "ws", 1) + path
        assert _greeting(url, api.password) == {"type": "auth_success"}
        for token in (None, "reelcap:wrong"):
            with pytest.raises(ConnectionClosed, match="policy violation"):
                _greeting(url, token)
        with pytest.raises(InvalidStatus), connect(url, proxy=None, open_timeout=120):  # as Prefect's old clients do
            pass


def _greeting(url, token):
    with connect(url, subprotocols=["prefect"], proxy=None, open_timeout=120) as socket:
        socket.send(json.dumps({"type": "auth", "token": token}))
        return json.loads(socket.recv(120))
