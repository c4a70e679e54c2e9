"""Loading plug-ins: what is refused, and what an extractor of the user's must do."""

import pickle
import sys
import textwrap
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.features.identity import Stream, identify, streams_of
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import load_recipe, load_settings, to_toml
from reelcap.pipeline.settings.plugins import install, load_plugins, plugin_of, require_installed

HEAD = "from dataclasses import dataclass\nimport reelcap, torch\n"
LINEAR = """
class Linear(reelcap.Extractor):
    preprocessing = "raw"
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1, bias=False)
        {initialise}
    def forward(self, samples):
        return self.layer(samples){index}
SPEC = reelcap.ExtractorSpec("linear", "sound", build=Linear, {options})
"""


@pytest.fixture
def load(example_plugin, tmp_path):
    def load(text):
        (tmp_path / "other.py").write_text(HEAD + textwrap.dedent(text))
        load_plugins([example_plugin, tmp_path / "other.py"])

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", r"other\.py: the plug-in failed to load \(SyntaxError.*line 3"),
        ("import no_such_library", r"other\.py, line 3: .*No module named 'no_such_library'"),
        ("raise SystemExit(0)", "line 3: the plug-in failed to load"),
        ("", "defines no captioner, extractor or back end"),
        ("A = reelcap.CaptionerSpec(name='sbat', build=print)", "sbat is one of Reelcap's own"),
        ("A = reelcap.CaptionerSpec(name='train', build=print)", "the settings already use the name train"),
        ("A = reelcap.CaptionerSpec(name='a.b', build=print)", "the name 'a.b' cannot be used"),
        ("A = reelcap.CaptionerSpec(name='mean-pool', build=print)", r"defines mean-pool, and so does .*mine\.py"),
        ("A, B = (reelcap.CaptionerSpec(name='a', build=print) for _ in 'ab')", "two of its specs are called a"),
        ("A = reelcap.ExtractorSpec('a', 'image')", "a needs `build`"),
        ("A = reelcap.ExtractorSpec('a', 'image', build=print, batch=0)", "must be above 0"),
        ("@dataclass\nclass S: x: 'itn' = 1\nA = reelcap.CaptionerSpec(name='a', build=print, settings=S)", "itn"),
        ("A = reelcap.CaptionerSpec(name='a', build=print, settings=dict)", "must be a dataclass"),
        ("@dataclass\nclass S: x: int\nA = reelcap.CaptionerSpec(name='a', build=print, settings=S)", r"a\.x must be"),
        (
            "@dataclass\nclass S: x: tuple = ()\nA = reelcap.CaptionerSpec(name='a', build=print, settings=S)",
            r"a\.x must",
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_registers_nothing(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
    assert "mean-pool" not in CAPTIONERS


def test_a_plug_ins_settings_are_checked_and_written_like_any_others(example_plugin, tmp_path):
    for unknown in ("model=mean-pool", "mean-pool.width=3"):
        with pytest.raises(InputError, match="add --plugin"):
            load_settings("demo", unknown)
    load_plugins(str(example_plugin))
    recipe = load_recipe("demo", ["model=mean-pool", "mean-pool.width=3", "colour-histogram.bins=2"])
    assert (recipe[""].model_config.width, "colour-histogram" in to_toml(recipe)) == (3, False)
    (tmp_path / "config.toml").write_text(to_toml(recipe))
    assert load_recipe(tmp_path / "config.toml") == recipe
    with pytest.raises(InputError, match=r"mean-pool\.width must be from 1 to 4096, not 0"):
        load_settings("demo", "mean-pool.width=0")
    with pytest.raises(InputError, match="no setting 'plugins'"):
        load_settings("demo", f"plugins={example_plugin}")


def test_settings_carry_the_code_that_was_read_though_the_file_changes(example_plugin):
    load_plugins(example_plugin)
    sent = pickle.dumps(load_settings("demo", "model=mean-pool"))
    example_plugin.write_text(example_plugin.read_text().replace("build=MeanPool", "build=MeanPool, version=2"))
    load_plugins(example_plugin)
    assert CAPTIONERS["mean-pool"].version == 2
    install(pickle.loads(sent).plugins)
    assert CAPTIONERS["mean-pool"].version == 1


def run_linear(cache, **weights):
    settings = ExtractSettings(device="cpu", weights=weights)
    identity = identify(Stream("linear", 1), settings, cache)
    return identity, load_network(identity, settings, cache).run(torch.tensor([[1.0, 10]]))


def test_an_extractors_checkpoint_is_asked_for_and_loaded(load, tmp_path):
    load(LINEAR.format(initialise="", index="", options="files=('linear.safetensors',)"))
    with pytest.raises(InputError, match=r"linear needs its weights.*extract\.weights\.linear=FILE"):
        run_linear(tmp_path)
    save_file({"layer.weight": torch.tensor([[2.0, 3]])}, tmp_path / "w.safetensors")
    np.testing.assert_array_equal(run_linear(tmp_path, linear=str(tmp_path / "w.safetensors"))[1], [[32]])


def test_weights_that_an_extractor_loads_itself_join_its_identity(load, tmp_path, monkeypatch):
    fill = "import os; self.layer.weight.data.fill_(float(os.environ['FILL']))"
    load(LINEAR.format(initialise=fill, index="", options=""))
    found = []
    for value in "12":
        monkeypatch.setenv("FILL", value)
        found.append(run_linear(tmp_path))
    assert [features.item() for _, features in found] == [11, 22]
    assert found[0][0].key != found[1][0].key


@pytest.mark.parametrize(
    ("initialise", "index", "message"),
    [
        ("", "", "linear has random weights"),
        ("self.layer.weight.data.zero_(); self.plain = [torch.rand(2)]", "", "linear has random weights"),
        ("self.preprocessing = None", "", "needs the attribute `preprocessing`"),
        ("self.layer.weight.data.zero_()", "[0]", r"shape \(1,\).*\(steps, width\)"),
    ],
)
def test_random_weights_and_misshapen_features_are_refused(load, tmp_path, initialise, index, message):
    load(LINEAR.format(initialise=initialise, index=index, options=""))
    with pytest.raises(InputError, match=message):
        run_linear(tmp_path)


def test_loading_afresh_sees_a_reloaded_module(load, example_plugin, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "helper", helper := SimpleNamespace(scale=1))
    load(
        "from helper import scale"
        + LINEAR.format(initialise="self.layer.weight.data.fill_(1)", index=" * scale", options="")
    )
    assert run_linear(tmp_path)[1].item() == 11
    helper.scale = 2
    load_plugins(afresh=True)
    assert run_linear(tmp_path)[1].item() == 22


def test_a_plug_ins_convolution_gets_torchs_usual_memory_layout(load, tmp_path):
    load("""
        class Conv(reelcap.Extractor):
            preprocessing = reelcap.Pixels(resize=4, crop=(4, 4), mean=(0, 0, 0), std=(1, 1, 1))
            def __init__(self):
                super().__init__()
                self.conv = torch.nn.Conv2d(3, 2, 3, bias=False)
                self.conv.weight.data.fill_(1)
            def forward(self, windows):
                return self.conv(windows[:, 0]).view(len(windows), -1)
        SPEC = reelcap.ExtractorSpec("conv", "image", build=Conv)
        """)
    network = load_network(identify(Stream("conv", 1), ExtractSettings(), tmp_path), ExtractSettings(), tmp_path)
    frames = network.prepare(np.full((2, 8, 8, 3), 255, np.uint8))
    np.testing.assert_allclose(network.run(frames[:, None]), np.full((2, 8), 27))


def test_a_default_of_another_type_gives_the_stream_that_its_config_will(load):
    load("@dataclass\nclass S: gain: float = 1\nA = reelcap.ExtractorSpec('a', 'image', build=print, settings=S)")
    assert streams_of(load_settings("demo", "streams.image=a"))[0].settings == '{"gain": 1.0}'


def test_a_model_may_use_an_edited_extractor_but_not_other_settings_of_it():
    trained_on = Identity("a", 4, "", "", 1, settings='{"gain": 1.0}', plugin="old")
    assert replace(trained_on, plugin="new", settings='{"gain": 1.0, "new": 2}').can_replace(trained_on)
    assert not replace(trained_on, settings='{"gain": -5.0}').can_replace(trained_on)


def test_a_result_is_not_kept_if_another_version_was_loaded_meanwhile(example_plugin):
    load_plugins(example_plugin)
    plugins = load_settings("demo", "model=mean-pool").plugins
    require_installed(plugins)
    example_plugin.write_text(example_plugin.read_text() + "# edited")
    load_plugins(example_plugin)
    with pytest.raises(InputError, match="another version was loaded"):
        require_installed(plugins)


def test_a_plug_in_imports_its_own_neighbours_and_never_another_plug_ins(example_plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in "ab":
        (tmp_path / name / "networks").mkdir(parents=True)
        (tmp_path / name / "networks/net.py").write_text(f"NAME = 'of-{name}'")
        spec = f"{name.upper()} = reelcap.BackendSpec(name=NAME, build=object)"
        (tmp_path / name / "plugin.py").write_text(f"import reelcap\nfrom networks.net import NAME\n{spec}")
    load_plugins(tmp_path / "a/plugin.py")
    assert plugin_of("of-a").path == tmp_path / "a/plugin.py"
    with pytest.raises(InputError, match="have a module `networks`"):
        load_plugins(tmp_path / "b/plugin.py")
