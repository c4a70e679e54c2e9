"""Imports run downward, and the light paths stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "pipeline": {"flows", "prefect"},
    "extractors": {"flows", "pipeline", "models", "data", "prefect"},
    "models": {"flows", "pipeline", "extractors", "data", "prefect"},
    "data": {"flows", "pipeline", "extractors", "models", "prefect", "torch"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_downward(package):
    nodes = [node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert imported
    assert {name.partition(".")[0] for name in imported} & FORBIDDEN[package] == set()


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            "pipeline.training.loop, pipeline.features.networks, data.store.store, models.registry",
            {"prefect", "pydantic", "decord", "av"},
        ),
        ("flows.cli.app", {"torch", "prefect", "numpy"}),
        ("flows.main, flows.sweep", {"torch"}),
    ],
)
def test_light_imports(modules, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], cwd=ROOT, text=True
    )
    assert absent & set(loaded.split()) == set()
