"""Captioning with no run: our decoder, tower and search against transformers' own, and where the files come from."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import reelcap
from data.errors import InputError
from data.video.grid import frames_shown, step_centres
from data.video.pictures import Pictures
from data.video.scan import scan_video
from models.smolvlm.config import SmolVlmConfig
from pipeline.checked_dataset import checked_dataset
from pipeline.library.paths import run_and_videos
from pipeline.load_settings import load_recipe, load_settings
from pipeline.tools.doctor import examine
from pipeline.tools.fetch import fetch_all
from pipeline.weights.pretrained import obtain_pretrained
from tests.support.smolvlm import SIDE, plain_caption, plain_model, write_tiny_smolvlm
from tests.support.videos import write_video

pytestmark = pytest.mark.filterwarnings("ignore:Seeded random weights")


def frames_of(video, count):
    scan = scan_video(video)
    numbers = frames_shown(scan.frame_seconds, step_centres(count, scan.duration_seconds), 0, scan.duration_seconds)
    pictures = Pictures(scan)
    return [pictures.frame(number, 512) for number in numbers]


def load(folder, cache, *overrides, **options):
    given = [f"smolvlm.checkpoint={folder}", "extract.precision=fp32", "words.max_words=8", *overrides]
    return reelcap.load(overrides=given, cache=cache, **options)


@pytest.mark.parametrize("steps", [1, 2])
def test_captions_equal_those_of_transformers_processor_and_generate(smolvlm, dataset, tmp_path, steps):
    videos = [*sorted(dataset.videos.iterdir())[:2], write_video(tmp_path / "large.mp4", size=(1280, 720))]
    ours = load(smolvlm, tmp_path, f"steps={steps}", prompt='"Say" more.').caption(videos)
    plain = [plain_caption(*plain_model(smolvlm), frames_of(video, steps), '"Say" more.', 8) for video in videos]
    assert [list(result.candidates[0].ids) for result in ours] == plain
    assert len({tuple(words) for words in plain}) > 1


def test_tiled_frames_are_one_picture_in_reading_order(smolvlm, dataset, tmp_path):
    video, (processor, model) = dataset.videos / "clip00.mp4", plain_model(smolvlm)
    whole = {"do_image_splitting": False, "do_resize": False, "return_tensors": "pt"}
    small = processor.image_processor([frames_of(video, 8)], max_image_size={"longest_edge": SIDE // 2}, **whole)
    tiles = small["pixel_values"][0].split(4)
    pictures = torch.stack([torch.cat([torch.cat([a, b], 2), torch.cat([c, d], 2)], 1) for a, b, c, d in tiles])
    with torch.no_grad():
        expected = model.model.connector(model.model.vision_model(pictures).last_hidden_state).flatten(1)
    found = load(smolvlm, tmp_path, "smolvlm.tiled=true", "steps=2").features(video)["image"]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_results_keep_their_order_and_do_not_depend_on_their_batch(smolvlm, dataset, tmp_path):
    (tmp_path / "broken.mp4").write_text("no video")
    videos = sorted(dataset.videos.iterdir())[:9]
    model = load(smolvlm, tmp_path)
    first, failure, *rest = model.caption([videos[0], tmp_path / "broken.mp4", *videos[1:]])
    assert (failure.caption, [result.video for result in (first, *rest)]) == (None, videos)
    assert [rest[n].caption for n in (2, 7)] == [model.caption(videos[n])[0].caption for n in (3, 8)]
    assert all(result.caption.rstrip("\"')").endswith((".", "!", "?")) and result.row(False)["cut"] for result in rest)


def test_a_checkpoint_in_shards_is_fetched_once_for_both_halves_and_then_needs_no_server(
    smolvlm, dataset, publisher, tmp_path
):
    files, _, asked = publisher
    for path in write_tiny_smolvlm(tmp_path / "published", sharded=True).iterdir():
        files[f"/some/model/resolve/main/{path.name}"] = path.read_bytes()
    named, cache, video = ["smolvlm.checkpoint=some/model"], tmp_path / "cache", dataset.videos / "clip00.mp4"

    def states():
        found = examine({"pretrained": load_recipe("pretrained", named)}, cache)
        return [finding.state for finding in found if finding.subject.startswith("smolvlm")]

    assert (states(), fetch_all("pretrained", named, cache).failures, states()) == (["missing"] * 2, [], ["ok"] * 2)
    (folder,) = (cache / "weights").iterdir()
    (folder / "model-00002-of-00002.safetensors").unlink()  # as a download that was interrupted leaves it
    assert (states(), fetch_all("pretrained", named, cache).failures) == (["missing"] * 2, [])
    asked.clear()
    assert load("some/model", cache).caption(video)[0].caption == load(smolvlm, cache).caption(video)[0].caption
    assert not asked


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "holds no tokenizer.json"),
        ("tokenizer.json", "{", "tokenizer.json: damaged"),
        ("config.json", '{"model_type": "llava"}', "not one of the SmolVLM2 family"),
        ("config.json", "[]", "config.json: missing or damaged"),
        ("preprocessor_config.json", "{}", "lacks 'max_image_size'"),
        ("model.safetensors", "version https://git-lfs", "Git LFS pointer"),
        ("model.safetensors", "cut short", "cut short"),
    ],
)
def test_a_folder_that_cannot_be_used_is_named_with_the_cause(smolvlm, tmp_path, file, content, message):
    folder = shutil.copytree(smolvlm, tmp_path / "mine")
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        load(folder, tmp_path)
    assert message in fetch_all("pretrained", [f"smolvlm.checkpoint={folder}"], tmp_path).failures[0]


def test_a_missing_library_is_one_line_before_any_download(publisher, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"^smolvlm needs transformers\. Install Reelcap's `encoders` extra, or: .*$"):
        reelcap.load(cache=tmp_path)
    assert not publisher[2]


def test_the_stream_follows_the_checkpoint_and_no_other_is_taken():
    for tiled, name in (("true", "smolvlm:tiled:a/b"), ("false", "smolvlm:a/b")):
        changed = load_settings("pretrained", ["smolvlm.checkpoint=a/b", f"smolvlm.tiled={tiled}"])
        assert changed.streams == {"image": name}
    with pytest.raises(InputError, match=r"reads only its own stream\. Add --set streams\.sound="):
        load_settings("pretrained", "streams.sound=log-mel")
    assert "smolvlm" not in load_settings("laptop-sbat").as_tables()  # or earlier runs could not be resumed


@pytest.mark.parametrize(
    ("prompt", "message"), [(" ", "not 0"), ("a" * 2001, "1 to 2,000 characters"), ("\udcff", "^The pretrained.*UTF-8")]
)
def test_a_prompt_has_limits(prompt, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reelcap.load(prompt=prompt, cache=tmp_path)


def test_whatever_may_be_meant_as_a_run_is_taken_for_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mp4", "clips/model/b.mp4", "runs/begun/.reelcap-run.json", "runs/begun/c.mp4", "other/config.toml"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    for run in ("runs/begun", "runs", "other", "other/config.toml"):
        assert run_and_videos([run, "a.mp4"]) == (Path(run), ["a.mp4"])
    for run in ("runs/begun", "./pretrained", Path("pretrained"), ""):
        with pytest.raises(InputError, match="not a finished run's folder"):
            reelcap.load(run)
    for videos in (["a.mp4"], ["clips", "a.mp4"], ["."]):
        assert run_and_videos(videos) == run_and_videos(["pretrained", *videos]) == (None, videos)
    for first in ("mistyped", "", "./pretrained"):
        with pytest.raises(InputError, match="no such file"):
            run_and_videos([first, "a.mp4"])
    with pytest.raises(InputError, match="Give the videos"):
        run_and_videos(["runs/begun"])


def test_untrained_scores_are_of_the_clips_that_a_run_would_hold_out(dataset, tmp_path):
    (captions := tmp_path / "plain.csv").write_text("video,caption\n" + "".join(f"clip{n:02},a b\n" for n in range(12)))
    run = checked_dataset([captions], dataset.videos, tmp_path)
    untrained = checked_dataset([captions], dataset.videos, tmp_path, for_training=False, keep_splits=True)
    assert untrained.clips == {video: clip for video, clip in run.clips.items() if clip.split != "train"}


@pytest.mark.slow
def test_the_real_model_says_what_transformers_says_of_real_clips(shared, tmp_path):
    try:
        folder = obtain_pretrained(load_settings("pretrained"), tmp_path)
    except InputError as error:
        pytest.skip(f"the hub does not serve it here: {error}")
    videos = (
        sorted((shared / "msrvtt-800" / "videos").iterdir())[:2] + sorted((shared / "with-sound").glob("*.mp4"))[:1]
    )
    ours, plain = reelcap.load(overrides="extract.precision=fp32", cache=tmp_path).caption(videos), plain_model(folder)
    for result in ours:
        words = plain_caption(*plain, frames_of(result.video, 1), SmolVlmConfig.prompt, 32)
        assert list(result.candidates[0].ids) == words
        assert result.caption[0].isupper() and result.caption.endswith(".") and 3 < len(result.caption.split()) < 25
