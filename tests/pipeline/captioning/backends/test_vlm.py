"""Models of transformers: our batches against its own `generate`, and where their files come from."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import reelcap
from reelcap.data.errors import InputError
from reelcap.models.smolvlm.config import SmolVlmConfig
from reelcap.pipeline.features.live import Video, frames_of
from reelcap.pipeline.settings.backends import CHAT_PROMPT, PLAIN_PROMPT
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.tools.fetch import fetch_all
from tests.support.commands import caption
from tests.support.file_server import publish
from tests.support.videos import panning, write_film

pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Seeded random weights")
WHOLE_PICTURES = {"do_image_splitting": False, "do_resize": False}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """With three frames that differ, with one, and upright with two."""
    folder, still = tmp_path_factory.mktemp("films"), next(panning(1, seed=9))
    write_film(folder / "a.mp4", [panning(1, seed) for seed in range(3)], size=(128, 96))
    write_film(folder / "b.mp4", [[still] * 25], size=(128, 96))
    write_film(folder / "c.mp4", [[still] * 25, [still[::-1].copy()] * 25], size=(64, 160))
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    from tests.support.vlms import write_tiny_vlm

    return write_tiny_vlm(tmp_path_factory.mktemp("llava"), "llava")


def load(model, cache, *overrides, prompt='"Say" more.', **options):
    given = ["extract.precision=fp32", "words.max_words=8", *overrides]
    return reelcap.load(model=model, overrides=given, cache=cache, prompt=prompt, remember=False, **options)


def key_frames_of(videos, most):
    clips = frames_of(list(map(Video, videos)), most, 512, True, ExtractSettings())
    return [clip.frames for clip in clips if clip]


@pytest.mark.parametrize("architecture", ["smolvlm", "llava", "gemma3", "qwen2_vl"])
def test_a_batch_gives_what_transformers_gives_each_clip_alone(architecture, smolvlm, videos, tmp_path):
    from tests.support.vlms import plain_ids, write_tiny_vlm

    folder = smolvlm if architecture == "smolvlm" else write_tiny_vlm(tmp_path / "model", architecture)
    shown, options = key_frames_of(videos, 3), WHOLE_PICTURES if architecture == "smolvlm" else {}
    plain = [plain_ids(folder, frames, '"Say" more.', 8, **options) for frames in shown]
    assert [len(frames) for frames in shown] == [3, 1, 2] and len(set(map(tuple, plain))) > 1
    model = load(folder, tmp_path, frames=3)
    for _ in range(2):  # in batches of one and two, and then of all three
        assert [list(one.candidates[0].ids) for one in model.caption(videos)] == plain


def test_the_best_of_several_captions_come_first_with_their_probabilities(llava, videos, tmp_path):
    model = load(llava, tmp_path, "words.max_words=2")
    (greedy,), beam = (model.caption(videos[0], n_best=n)[0].candidates for n in (1, 12))
    probabilities = {one.ids: one.probability for one in beam}
    assert len(beam) > 2 and list(probabilities.values()) == sorted(probabilities.values(), reverse=True)
    assert probabilities[greedy.ids] == pytest.approx(greedy.probability, rel=1e-3)


def test_marks_in_a_prompt_stay_text(llava, videos, tmp_path):
    assert load(llava, tmp_path, prompt="Is <image> an <eos>?").caption(videos[1])[0].caption


def test_thoughts_that_the_template_opened_are_no_caption(llava, videos, tmp_path):
    template = shutil.copytree(llava, tmp_path / "thinker") / "chat_template.jinja"
    template.write_text(template.read_text() + "<think>")
    with pytest.raises(InputError, match="no caption, since the model wrote only its thoughts"):
        load(template.parent, tmp_path).caption(videos[0])


def test_a_clip_that_the_processor_refuses_fails_alone(llava, videos, tmp_path, monkeypatch):
    from reelcap.pipeline.captioning.backends import vlm

    def fussy(processor, questions, plain=vlm.chat_inputs):
        if any(len(frames) == 1 for frames, _ in questions):
            raise ValueError("too few pictures")
        return plain(processor, questions)

    monkeypatch.setattr(vlm, "chat_inputs", fussy)
    first, failure, last = load(llava, tmp_path).caption(videos)
    assert first.caption and last.caption and "cannot take its frames (too few pictures)" in failure.reason


def test_the_keys_of_the_preset_mean_what_the_options_do(smolvlm, videos, tmp_path):
    def rows(*options):
        return json.loads(caption(videos[0], "--json", "--cache", tmp_path, *options).stdout)

    as_the_default = ["--frames", 1, "--set", "vlm.main_clause=true"]
    assert rows("--model", smolvlm, *as_the_default)[0]["prompt"] == CHAT_PROMPT
    (row,) = rows("--model", smolvlm, *as_the_default, "--set", f"smolvlm.prompt={PLAIN_PROMPT}")
    assert row["prompt"] == PLAIN_PROMPT == SmolVlmConfig().prompt
    assert [row] == rows("--set", f"smolvlm.checkpoint={smolvlm}", "--set", "steps=1")
    assert [row] == rows("--set", f"extract.weights.smolvlm={smolvlm}", "--frames", 1)
    assert len(list(tmp_path.glob("captions/*"))) == 1 and row["model"] == str(smolvlm) and row["caption"][-1] in ".!?"
    assert rows("--model", smolvlm)[0]["caption"] != row["caption"]


def test_a_checkpoint_in_shards_is_fetched_once_and_then_needs_no_server(smolvlm, videos, publisher, tmp_path):
    from tests.support.smolvlm import write_tiny_smolvlm

    files, _, asked = publisher
    published = write_tiny_smolvlm(tmp_path / "published", sharded=True)
    contents = {path.name: path.read_bytes() for path in published.iterdir()} | {"modeling.py": b"raise"}
    publish(files, "some/model", "b" * 40, contents, ["b" * 40, "v2"])
    assert fetch_all("pretrained", [], tmp_path, "some/model@v2").failures == []
    (folder,) = (tmp_path / "weights").iterdir()
    (folder / "model-00002-of-00002.safetensors").unlink()  # as a download that was interrupted leaves it
    with pytest.warns(UserWarning, match="Seeded random weights, not pretrained ones, are in some/model"):
        load("some/model@v2", tmp_path)
    assert not [path for path in asked if path.endswith(".py")]
    asked.clear()
    fetched, whole = (load(name, tmp_path).caption(videos[0])[0].caption for name in ("some/model@v2", smolvlm))
    assert fetched == whole and not asked


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "gpt2"}', "'gpt2' model, and not one of the image-text-to-text"),
        ("config.json", '{"model_type": "new", "auto_map": {"AutoConfig": "a.B"}}', "code of its own, which .* never"),
        ("config.json", "[]", "config.json is damaged"),
        ("chat_template.jinja", None, "has no chat template"),
        ("chat_template.jinja", "{{ 'USER: ' + messages[0].content }}", "cannot be asked about a picture"),
        ("tokenizer.json", "{", "its processor cannot be loaded"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_before_its_weights(llava, publisher, tmp_path, file, content, message):
    files, _, asked = publisher
    contents = {path.name: path.read_bytes() for path in llava.iterdir() if path.name != file}
    publish(files, "some/model", "b" * 40, contents | ({file: content.encode()} if content else {}))
    for _ in range(2):  # the second time, some of its files are there
        with pytest.raises(InputError, match=f"some/model.*{message}"):
            load("some/model", tmp_path)
    assert asked and not [path for path in asked if "safetensors" in path]


def test_a_folder_that_cannot_be_used_is_named_with_the_cause(llava, tmp_path):
    folder = shutil.copytree(llava, tmp_path / "mine")
    tensors = load_file(weights := folder / "model.safetensors")
    save_file({name: one for name, one in tensors.items() if "projector" not in name}, weights)
    with pytest.raises(InputError, match=r"mine: its checkpoint lacks 4 weights, such as .*projector"):
        load(folder, tmp_path)
    weights.write_text("cut short")
    with pytest.raises(InputError, match="mine: its weights cannot be loaded"):
        load(folder, tmp_path)
    weights.unlink()
    with pytest.raises(InputError, match=r"mine: holds no model\.safetensors"):
        load(folder, tmp_path)
    with pytest.raises(InputError, match="gone: no such folder"):
        load(tmp_path / "gone", tmp_path)


def test_a_missing_library_is_one_line_before_any_download(publisher, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"^\S+ needs transformers\. Install Reelcap's `encoders` extra.*$"):
        reelcap.load(cache=tmp_path)
    assert not publisher[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": " "}, "^--prompt .* not 0"),
        ({"prompt": "a" * 2001}, "1 to 2,000 characters"),
        ({"prompt": "\udcff"}, "^--prompt.*UTF-8"),
        ({"frames": 0}, "--frames must be from 1 to 64, not 0"),
        ({"frames": 5000}, "--frames must be from 1 to 64, not 5000"),
        ({"model": "s3://bucket/model"}, "an address, where a local path is needed"),
        ({"model": "llava"}, "a name on the hub is OWNER/NAME"),
        ({"overrides": "smolvlm.tiled=true"}, "allows changes only to"),
    ],
)
def test_options_have_limits(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reelcap.load(cache=tmp_path, **options)


def test_our_attention_is_that_of_torch():
    from reelcap.extractors.hub.cpu_attention import attend

    tower, given = torch.nn.Module(), torch.randn(3, 2, 3, 256, 8, generator=torch.manual_seed(0)).bfloat16()
    for tower.is_causal in (False, True):
        expected = torch.nn.functional.scaled_dot_product_attention(*given.float(), is_causal=tower.is_causal)
        torch.testing.assert_close(
            attend(tower, *given, None)[0].float(), expected.transpose(1, 2), atol=0.02, rtol=0.02
        )


@pytest.mark.slow
@pytest.mark.parametrize("size", ["256M", "500M"])
def test_the_real_models_say_what_transformers_says_of_real_clips(size, shared, tmp_path):
    from tests.support.vlms import plain_ids

    if failures := (
        fetched := fetch_all("pretrained", [], tmp_path, name := f"HuggingFaceTB/SmolVLM2-{size}-Video-Instruct")
    ).failures:
        pytest.skip(f"the hub does not serve it here: {failures[0]}")
    videos = sorted((shared / "with-sound").glob("video*.mp4"))
    ours = load(name, tmp_path, "words.max_words=16", frames=1).caption(videos)
    for result, frames in zip(ours, key_frames_of(videos, 1), strict=True):
        assert list(result.candidates[0].ids) == plain_ids(
            fetched.files[0][1], frames, '"Say" more.', 16, **WHOLE_PICTURES
        )
    (usual,) = reelcap.load(overrides=f"smolvlm.checkpoint={name}", cache=tmp_path).caption(videos[0])
    assert usual.caption[0].isupper() and usual.caption.endswith(".") and 3 < len(usual.caption.split()) < 25
