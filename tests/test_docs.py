"""The manual's commands run, its links lead somewhere, and its generated pages are those of the code."""

import csv
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import yaml

from reelcap.flows.cli.app import app
from reelcap.pipeline.needs import SEARCH_STREAM
from reelcap.pipeline.runs.sweep.definition import load_sweep
from reelcap.pipeline.settings import loading as load_settings
from reelcap.pipeline.settings.loading import ONLY
from reelcap.pipeline.weights.locate import weights_folder
from tests.support.checkpoints import write_tiny_siglip
from tests.support.commands import command

ROOT = Path(__file__).parents[1]
GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "benchmarks/README.md"]
SMALL = {
    "steps": 4,
    **{f"{model}.{size}": 16 for model in ("sbat", "tdam") for size in ("width", "word_width")},
    **{"train.epochs": 1, "train.max_steps": 2, "words.min_count": 1, "words.vectors": ""},
    **{"streams.image": "frame-difference", "streams.motion": "log-mel", "streams.sound": ""},
}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def test_the_generated_pages_are_up_to_date():
    for file, page in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs/reference" / file).read_text() == page(), "Run python docs/generate.py"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (page, anchor)


def test_the_guides_settings_files_load(tmp_path):
    for guide, load in [
        ("train", load_settings.load_settings),
        ("experiments", lambda path: load_sweep(path).settings()),
    ]:
        (text,) = blocks(ROOT / f"docs/guides/{guide}.md", "toml")
        (tmp_path / "mine.toml").write_text(text)
        assert load(tmp_path / "mine.toml")


def test_the_job_is_one_that_kubernetes_takes():
    kubernetes = pytest.importorskip("kubernetes_validate")
    (text,) = blocks(ROOT / "docs/guides/gpus.md", "yaml")
    job = yaml.safe_load(text)
    kubernetes.validate(job, kubernetes.latest_version(), strict=True)
    with pytest.raises(kubernetes.ValidationError):
        kubernetes.validate(yaml.safe_load(text.replace("envFrom", "envOf")), kubernetes.latest_version(), strict=True)

    (container,) = job["spec"]["template"]["spec"]["containers"]
    _, name, *arguments = container["command"] + container["args"]
    parsed = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert parsed.params["shard"] == f"$(JOB_COMPLETION_INDEX)/{job['spec']['completions']}"


@pytest.fixture
def reader(dataset, smolvlm, example_plugin, prefect_api, no_java_path, tmp_path, monkeypatch):
    """A folder with the files that the manual names. The presets are made small, and nothing is downloaded."""
    read = load_settings._read

    def small(path, seen):
        models = read(path, seen)
        if load_settings.PRESETS.parent in path.parents and ONLY in models:
            values = models[ONLY]
            values |= {"smolvlm.checkpoint": str(smolvlm)} if values.get("model") == "smolvlm" else SMALL
            values["step2.epochs"] = min(1, values.get("step2.epochs", 0))
        return models

    monkeypatch.setattr(load_settings, "_read", small)
    for name, value in {"PATH": no_java_path, "PREFECT_API_URL": prefect_api, "REELCAP_CACHE": "cache"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    write_tiny_siglip(weights_folder(SEARCH_STREAM.name, Path("cache")))
    for folder in ("videos", "YouTubeClips"):
        shutil.copytree(dataset.videos, folder)
    for source, name in [
        (dataset.captions, "captions.csv"),
        (dataset.captions, "more.csv"),
        (example_plugin, "plugin.py"),
        (ROOT / "examples/backend.py", "backend.py"),
    ]:
        shutil.copy(source, name)
    shutil.copy(dataset.videos / "clip11.mp4", "holiday.mp4")
    rows = csv.DictReader(dataset.captions.read_text().splitlines())
    Path("AllVideoDescriptions.txt").write_text("".join(f"{row['video']} {row['caption']}\n" for row in rows))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in GUIDES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_run(page, reader):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "reelcap"
        if "library/captions.csv" in arguments:
            rows = csv.DictReader(Path("library/captions.csv").read_text(encoding="utf-8-sig").splitlines())
            lines = [f"{row['video']},{row['start']},{row['end']},A clock ticks." for row in rows]
            Path("library/captions.csv").write_text("\n".join(["video,start,end,caption", *lines]))
        result = command(*arguments)
        assert result.exit_code == 0, (line, result.output)
        if "--out" in arguments and "--dry-run" not in arguments:
            assert any(Path(arguments[arguments.index("--out") + 1]).iterdir()), line
