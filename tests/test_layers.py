"""What import-linter's contracts in pyproject.toml cannot see: what is loaded when."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            "reelcap.pipeline.training.loop, reelcap.pipeline.features.networks, "
            "reelcap.data.store.store, reelcap.models.registry",
            {"prefect", "pydantic", "decord", "av"},
        ),
        pytest.param(  # which a GPU image lacks
            "benchmarks.ceiling, benchmarks.extraction, benchmarks.preset, benchmarks.untrained",
            {"prefect", "pydantic", "tenacity", "pycocoevalcap", "py3langid", "webvtt", "scenedetect"},
            marks=pytest.mark.slow,
        ),
        ("reelcap.flows.cli.app", {"torch", "prefect", "numpy"}),
        ("reelcap", {"torch", "prefect", "numpy", "reelcap.flows", "reelcap.pipeline"}),
        ("reelcap.flows.main, reelcap.flows.sweep, reelcap.flows.caption", {"torch", "reelcap.flows.cli"}),
        ("reelcap.pipeline.library.loaded_model", {"prefect", "torch", "reelcap.pipeline.training.loop"}),
    ],
)
def test_light_imports(modules, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], cwd=ROOT, text=True
    )
    assert absent & set(loaded.split()) == set()
