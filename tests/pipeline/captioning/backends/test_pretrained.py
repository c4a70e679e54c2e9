"""The `pretrained` preset: its tower against transformers' own, and where its files come from."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import reelcap
from reelcap.data.errors import InputError
from reelcap.data.video.grid import frames_shown, step_centres
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import scan_video
from reelcap.pipeline.features.checked_dataset import checked_dataset
from reelcap.pipeline.features.identity import identify, streams_of
from reelcap.pipeline.features.live import Video, features_of, load_networks
from reelcap.pipeline.library.paths import run_and_videos
from reelcap.pipeline.settings.loading import load_recipe, load_settings
from reelcap.pipeline.tools.doctor import examine
from reelcap.pipeline.tools.fetch import fetch_all
from tests.support.smolvlm import SIDE, plain_model, write_tiny_smolvlm

pytestmark = pytest.mark.filterwarnings("ignore:Seeded random weights")


def frames_of(video, count):
    scan = scan_video(video)
    numbers = frames_shown(scan.frame_seconds, step_centres(count, scan.duration_seconds), 0, scan.duration_seconds)
    pictures = Pictures(scan)
    return [pictures.frame(number, 512) for number in numbers]


def test_tiled_frames_are_one_picture_in_reading_order(smolvlm, dataset, tmp_path):
    video, (processor, model) = dataset.videos / "clip00.mp4", plain_model(smolvlm)
    whole = {"do_image_splitting": False, "do_resize": False, "return_tensors": "pt"}
    small = processor.image_processor([frames_of(video, 8)], max_image_size={"longest_edge": SIDE // 2}, **whole)
    tiles = small["pixel_values"][0].split(4)
    pictures = torch.stack([torch.cat([torch.cat([a, b], 2), torch.cat([c, d], 2)], 1) for a, b, c, d in tiles])
    with torch.no_grad():
        expected = model.model.connector(model.model.vision_model(pictures).last_hidden_state).flatten(1)
    settings = load_settings("pretrained", [f"smolvlm.checkpoint={smolvlm}", "smolvlm.tiled=true", "steps=2"])
    extract = replace(settings.extract, precision="fp32")
    networks = load_networks([identify(*streams_of(settings), extract, tmp_path)], extract, tmp_path)
    ((found,),) = (clip.features for clip in features_of([Video(video)], networks, extract) if clip)
    np.testing.assert_allclose(found, expected, atol=1e-4)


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
    assert states() == ["ok"] * 2 and reelcap.load(overrides=named, cache=cache).caption(video)[0].caption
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
    assert message in fetch_all("pretrained", [f"smolvlm.checkpoint={folder}"], tmp_path).failures[0]


def test_the_stream_follows_the_checkpoint_and_no_other_is_taken():
    for tiled, name in (("true", "smolvlm:tiled:a/b"), ("false", "smolvlm:a/b")):
        changed = load_settings("pretrained", ["smolvlm.checkpoint=a/b", f"smolvlm.tiled={tiled}"])
        assert changed.streams == {"image": name}
    with pytest.raises(InputError, match=r"reads only its own stream\. Add --set streams\.sound="):
        load_settings("pretrained", "streams.sound=log-mel")
    assert "smolvlm" not in load_settings("laptop-sbat").as_tables()  # or earlier runs could not be resumed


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
