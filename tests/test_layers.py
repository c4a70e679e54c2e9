"""What import-linter's contracts in pyproject.toml cannot see: what is loaded when, and what is named where."""

import re
import subprocess
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path

import pytest

from models.registry import BUILT_IN, CAPTIONERS
from pipeline.settings.untrained import VlmSettings

ROOT = Path(__file__).parents[1]
SOURCES = [
    path.relative_to(ROOT)
    for package in ("reelcap", "flows", "pipeline", "extractors", "models", "data")
    for path in (ROOT / package).rglob("*.py")
]


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            "pipeline.training.loop, pipeline.features.networks, data.store.store, models.registry",
            {"prefect", "pydantic", "decord", "av"},
        ),
        pytest.param(  # which a GPU image lacks
            "benchmarks.ceiling, benchmarks.extraction, benchmarks.preset, benchmarks.untrained",
            {"prefect", "pydantic", "tenacity", "pycocoevalcap", "py3langid", "webvtt", "scenedetect"},
            marks=pytest.mark.slow,
        ),
        ("flows.cli.app", {"torch", "prefect", "numpy"}),
        ("reelcap", {"torch", "prefect", "numpy", "flows", "pipeline"}),
        ("flows.main, flows.sweep, flows.caption", {"torch", "flows.cli"}),
        ("pipeline.library.loaded_model", {"prefect", "torch", "pipeline.training.loop"}),
    ],
)
def test_light_imports(modules, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], cwd=ROOT, text=True
    )
    assert absent & set(loaded.split()) == set()


@pytest.mark.parametrize("name", [spec.name for spec in BUILT_IN])
def test_only_the_registry_names_a_captioner_outside_its_folder(name):
    """The names of presets and sweeps, such as laptop-sbat, have a dash. Its own extractor may bear its name."""
    naming = {path for path in SOURCES if re.search(rf"(?i)(?<![a-z-]){name}(?!-)", (ROOT / path).read_text())}
    own = [Path("models", name), *([Path("extractors"), Path("extractors/hub")] if CAPTIONERS[name].extractor else [])]
    assert {path for path in naming if path.parent not in own} == {Path("models/registry.py")}


@pytest.mark.parametrize("captioner", BUILT_IN, ids=lambda spec: spec.name)
def test_no_code_outside_a_captioners_folder_reaches_into_its_settings(captioner):
    """As a key of its table or an attribute of its record. A few fields mean the same for all that have them."""
    common = {"dropout", "word_width", *(field.name for field in fields(VlmSettings))}
    own = "|".join({field.name for field in fields(captioner.settings)} - common)
    reaching = re.compile(rf"(model_config|\{{(settings\.)?model\}})\.({own})\b")
    outside = [path for path in SOURCES if path.parent != Path("models", captioner.name)]
    assert [path for path in outside if reaching.search((ROOT / path).read_text())] == []


def test_no_folder_is_crowded():
    sizes = Counter(path.parent for path in SOURCES if path.stem != "__init__")
    assert max(sizes.values()) <= 16, sizes.most_common(1)
