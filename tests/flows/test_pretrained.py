"""The `pretrained` preset through the flows and the commands, on a tiny seeded model."""

import json
import shutil

import pytest
from safetensors.torch import load_file
from typer.testing import CliRunner

import reelcap
from reelcap.data.errors import InputError
from reelcap.flows.cli.app import app
from reelcap.models.smolvlm.config import SmolVlmConfig
from tests.support.smolvlm import write_tiny_smolvlm

pytestmark = pytest.mark.filterwarnings("ignore:Seeded random weights")
BRIEFLY = ["train.epochs=30", "train.learning_rate=0.02", "train.precision=fp32", "extract.precision=fp32"]
BRIEFLY += ["smolvlm.tiled=true", "steps=1", f"smolvlm.prompt={SmolVlmConfig.prompt}"]  # whose words the tiny one has
WRITTEN = {
    f"{start} {manner}{stop}"
    for start, stop in (("A clock ticks", "."), ("the bars flicker", ""))
    for manner in ("loudly", "in silence")
}


def test_fine_tuning_keeps_only_adapters_and_writes_as_the_captions_are_written(smolvlm, tiny, tmp_path):
    base, run, video = shutil.copytree(smolvlm, tmp_path / "base"), tmp_path / "run", tiny.videos / "clip11.mp4"
    overrides = [f"smolvlm.checkpoint={base}", *BRIEFLY, "step2.epochs=1", "search.neighbours=2", "search.beam=3"]
    reelcap.end_to_end("pretrained", tiny.captions, tiny.videos, run, overrides, tiny.cache)
    predicted = [row["caption"] for row in json.loads((run / "predictions.json").read_bytes())]
    assert set(predicted) <= WRITTEN
    assert json.loads((run / "history.json").read_bytes())["epochs"][-1]["stage"] == "step 2"
    saved = load_file(run / "model" / "weights.safetensors")
    assert {name for name in saved if "lora_" not in name} == {"inputs.mean", "inputs.scale"}

    stages = sorted((tiny.cache / "stages").glob("*/*"))
    reelcap.end_to_end(run / "config.toml", tiny.captions, tiny.videos, run, cache=tiny.cache)
    assert sorted((tiny.cache / "stages").glob("*/*")) == stages

    moved = base.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"base: no such folder.*extract\.weights\.smolvlm=FOLDER"):
        reelcap.load(run, cache=tiny.cache)
    (result,) = reelcap.load(run, overrides=f"extract.weights.smolvlm={moved}", cache=tiny.cache).caption(
        video, n_best=3
    )
    assert (result.caption, len({one.text for one in result.candidates})) == (predicted[1], 3)
    other = write_tiny_smolvlm(tmp_path / "other", seed=1)
    with pytest.raises(InputError, match="not those that it was trained with"):
        reelcap.load(run, overrides=f"extract.weights.smolvlm={other}", cache=tiny.cache)
    (moved / "tokenizer.json").write_text((moved / "tokenizer.json").read_text() + " ")
    with pytest.raises(InputError, match=r"tokenizer\.json is not the one"):
        reelcap.load(run, overrides=f"extract.weights.smolvlm={moved}", cache=tiny.cache)
    with pytest.raises(InputError, match=r"differs from this run's in smolvlm\.checkpoint"):
        again = [f"smolvlm.checkpoint={other}", f"train.start_from={run}"]
        reelcap.train("pretrained", tiny.captions, tiny.videos, tmp_path / "again", again, tiny.cache)
    assert not list(tiny.cache.glob("features/*-other-*"))  # refused before extraction
    with pytest.raises(InputError, match="A prompt is for captioning without a run"):
        reelcap.load(run, prompt="Say more.")


def test_the_commands_need_no_run_and_agree(smolvlm, tiny, tmp_path):
    def command(*arguments):
        options = ["--set", f"smolvlm.checkpoint={smolvlm}", "--set", "extract.precision=fp32", "--cache", tiny.cache]
        return CliRunner().invoke(app, list(map(str, [*arguments, *options])), catch_exceptions=False)

    command("evaluate", "--videos", tiny.videos, "--captions", tiny.captions, "--out", tmp_path / "scored")
    notes = " ".join(json.loads((tmp_path / "scored" / "metrics.json").read_bytes())["notes"])
    assert "no training on your captions" in notes and "Seeded" in notes and "4 of 4 captions were cut" in notes
    videos = [tiny.videos / "clip10.mp4", tiny.videos / "clip11.mp4"]
    said = command("caption", *videos, "--json")
    scored = json.loads((tmp_path / "scored" / "predictions.json").read_bytes())
    assert [row["caption"] for row in json.loads(said.stdout)] == [row["caption"] for row in scored]
    assert "2 of 2 captions were cut" in said.stderr
    overrides = [f"smolvlm.checkpoint={smolvlm}", "words.max_words=40"]
    (row,) = reelcap.caption(
        "pretrained", videos[0], tmp_path / "flow", None, overrides, tiny.cache, prompt="Say more."
    )
    assert row["caption"] != scored[0]["caption"]
