import os
import runpy
from pathlib import Path


def test_uv_gets_the_indexes_and_links_that_pip_would_use(tmp_path, monkeypatch):
    script = runpy.run_path(str(Path(__file__).parents[2] / ".ci/install.py"))
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    lines = [
        "[global]",
        "index-url = file:///first",
        "find-links = /old",
        "[install]",
        "extra-index-url =",
        " file:///a",
        " file:///b",
    ]
    (tmp_path / "pip.conf").write_text("\n".join(lines))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_FIND_LINKS", "/wheels")
    options = " ".join(script["uv_options"](script["pip_settings"]()))
    indexes = "--index-url file:///first --extra-index-url file:///a --extra-index-url file:///b"
    assert options.startswith(f"{indexes} --find-links /wheels --")
