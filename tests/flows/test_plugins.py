"""Plug-ins through the flows. The example runs from a copy outside the checkout."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save
from typer.testing import CliRunner

import reelcap
from reelcap.data.errors import InputError
from reelcap.flows.cli.app import app
from reelcap.pipeline.settings.loading import load_recipe
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.tools.doctor import examine
from reelcap.pipeline.tools.fetch import fetch_all
from tests.support.services import finished
from tests.support.tiny_dataset import FOUR_GROUPS
from tests.support.user import REELCAP

MINE = "model=mean-pool", "streams.image=colour-histogram", "mean-pool.width=32", "colour-histogram.bins=2"


def read(path):
    return json.loads(path.read_bytes())


def endings(run):
    return [prediction["caption"].split()[-1].rstrip(".") for prediction in read(run / "predictions.json")]


def test_the_example_learns_what_only_sound_tells_and_serves_every_use(tiny, example_plugin, tmp_path):
    tiny.run(*MINE, "step2.epochs=1", overwrite=True, plugins=example_plugin)
    assert endings(tiny.out) == ["silence", "loudly"]
    model = reelcap.load(tiny.out, plugins=example_plugin)
    assert model.caption(tiny.videos / "clip11.mp4")[0].caption == read(tiny.out / "predictions.json")[1]["caption"]
    shares = model.features(tiny.videos / "clip00.mp4")["image"] ** 2
    assert shares.shape == (4, 8)
    assert shares[:, 0b100] == pytest.approx(0.25, abs=0.02)  # the red band is a quarter of each frame
    with pytest.raises(InputError, match="mean-pool cannot explain"):
        list(model.results(tiny.videos, explain_to=tmp_path))
    example_plugin.write_text(example_plugin.read_text() + "print('noise')")
    arguments = ["caption", str(tiny.out), str(tiny.videos / "clip11.mp4"), "--plugin", str(example_plugin), "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)[0]["caption"].endswith("loudly")
    model.caption(tiny.videos / "clip11.mp4")
    assert plugin_of("mean-pool").code.endswith(b"print('noise')")  # the earlier model does not bring its own back
    scored = reelcap.evaluate(tiny.out, tiny.captions, tiny.videos, tmp_path / "scored", cache=tiny.cache)
    assert scored[""].scores["test"] == read(tiny.out / "metrics.json")["test"]


@pytest.mark.slow
def test_a_plug_ins_settings_and_source_join_the_keys_of_what_uses_it(tiny, example_plugin, tmp_path):
    def work_done(*overrides):
        return tiny.work_done(*overrides, "train.epochs=1", plugins=example_plugin)

    later = {"train", "predict", "score"}
    assert tiny.work_done(plugins=example_plugin) == set()
    assert "mean-pool" not in (tiny.out / "config.toml").read_text()
    assert work_done(*MINE) == {"colour", *later}
    assert work_done(*MINE) == set()
    assert work_done(*MINE, "colour-histogram.bins=3") == {"colour", *later}
    assert work_done(*MINE[:1]) == later

    example_plugin.write_text(example_plugin.read_text().replace("features.mean(dim=1", "features.amax(dim=1"))
    with pytest.warns(UserWarning, match=r"mine\.py is not as it was when this model was trained"):
        reelcap.load(tiny.out, plugins=example_plugin)
    scored = reelcap.evaluate(tiny.out, tiny.captions, tiny.videos, tmp_path / "scored", cache=tiny.cache)
    assert "mine.py is not as it was" in scored[""].notes[0]
    with pytest.raises(InputError, match=r"the plug-ins' digest was .*--overwrite"):
        tiny.run(*MINE[:1], "train.epochs=1")
    assert work_done(*MINE[:1]) == later
    assert work_done(*MINE) == {"colour", *later}


def test_a_sweep_may_vary_a_plug_in_extractors_setting(tiny, example_plugin, tmp_path):
    (tmp_path / "bins.toml").write_text("seeds = [0]\n[curve]\ncolour-histogram.bins = [2, 3]")
    arguments = tmp_path / "bins.toml", tiny.captions, tiny.videos, tmp_path / "table", tiny.preset
    summary = reelcap.sweep(
        *arguments, overrides=[*MINE[:2], "train.epochs=1"], cache=tiny.cache, plugins=example_plugin
    )
    assert [row.name for row in summary.rows] == ["2", "3"]
    cards = [read(path) for path in tiny.cache.glob("stages/train-*/model.json")]
    assert sorted(card["sizes"]["streams"][-1] for card in cards if card["model"] == "mean-pool") == [8, 27]


@pytest.mark.slow
def test_a_spec_brings_its_tokenizer_and_pretrained_weights_and_says_what_is_trained_and_saved(
    tiny, example_plugin, publisher, tmp_path
):
    def base(seed):
        return save({"table": torch.randn(64, 32, generator=torch.Generator().manual_seed(seed))})

    def train(out, *overrides):
        tiny.run(*speller, *overrides, out=tmp_path / out)
        return load_file(tmp_path / out / "model" / "weights.safetensors")

    publisher[0]["/test/base/resolve/main/base.safetensors"] = base(0)
    reelcap.load_plugins(Path(__file__).parents[1] / "support" / "letters_plugin.py")
    speller = ["model=speller", "words.max_words=30", "train.epochs=20", "train.learning_rate=0.03"]
    tiny.captions.write_text("".join(row for row in tiny.captions.read_text().splitlines(True) if "bars" not in row))

    def state():
        return next(
            f.state for f in examine({"x": load_recipe(tiny.preset, speller)}, tiny.cache) if f.subject == "speller"
        )

    assert state() == "missing"
    assert [name for name, _ in fetch_all(tiny.preset, speller, tiny.cache).files] == ["speller"]
    assert state() == "ok"

    trained, untrained = train("a", "step2.epochs=1"), train("b", "train.learning_rate=0", "train.epochs=1")
    written = [prediction["caption"] for prediction in read(tmp_path / "a" / "predictions.json")]
    assert written == ["A clock ticks in silence.", "A clock ticks loudly."]
    assert "base.weight" not in trained
    changed = {name.partition(".")[0] for name in trained if not torch.equal(trained[name], untrained[name])}
    assert changed == {"gru", "output"}
    assert reelcap.load(tmp_path / "a", cache=tiny.cache).caption(tiny.videos / "clip11.mp4")[0].caption == written[1]

    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "base.safetensors").write_bytes(base(1))
    other = f"extract.weights.speller={tmp_path / 'other'}"
    with pytest.raises(InputError, match="not those that it was trained with"):
        reelcap.load(tmp_path / "a", overrides=other)
    assert "train" in tiny.work_done(*speller, "train.learning_rate=0", "train.epochs=1", other)
    tiny.run(overwrite=True)
    assert {path.name for path in (tiny.out / "model").glob("*.json")} == {
        "model.json",
        "tokens.json",
        "trained-videos.json",
    }


@pytest.mark.slow
def test_the_commands_take_a_plug_in_to_workers_and_a_model_never_loads_one_itself(
    dataset, example_plugin, tmp_path, environment
):
    def command(*arguments, status=0, **variables):
        return finished([REELCAP, *arguments], environment | variables, tmp_path, status)

    (tmp_path / "two.toml").write_text(f'base = "{dataset.preset}"\n[models.a]\n[models.b]\nseed = 1')
    settings = [f"--set={override}" for override in (*MINE, FOUR_GROUPS, "machine.jobs=2")]
    data = "--videos", dataset.videos, "--captions", dataset.captions
    command("run", "two.toml", *data, "--out", "out", *settings, "--plugin", example_plugin.name)
    assert endings(tmp_path / "out/a") == endings(tmp_path / "out/b") == ["silence", "loudly"]

    shutil.copy(example_plugin, tmp_path / "out/a/model")
    for use in (["caption", "out/a", dataset.videos], ["evaluate", "out", *data], ["fetch", "out"]):
        (line,) = command(*use, status=2).splitlines()
        assert "needs 'mean-pool' from the plug-in 'mine.py'" in line
        assert "--plugin" in line
    assert "--plugin" in command("run", "out/a/config.toml", *data, "--out", "again", status=2)
    assert "loudly" in command("caption", "out/a", dataset.videos / "clip11.mp4", REELCAP_PLUGINS=str(example_plugin))
    assert "CIDEr" in command(
        "evaluate", "out", *data, "--out", "scored", "--plugin", example_plugin, "--redo", "predict"
    )
