"""Java for tests: the real one, or a stand-in that misbehaves."""

import pytest

from reelcap.pipeline.metrics.java import java_available


def require_java():
    if not java_available():
        pytest.skip("needs Java (apt install default-jre-headless)")


def put_java_on_path(monkeypatch, folder, script):
    """Make a shell script the only `java`."""
    stand_in = folder / "java"
    stand_in.write_text(f"#!/bin/sh\n{script}\n")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
