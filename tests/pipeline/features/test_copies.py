import json
import shutil

import av
import numpy as np
import pytest

from reelcap.data.video.decode import decode
from reelcap.data.video.messages import DecodeRequest, End
from reelcap.pipeline.features.copies import LEAF_CLIPS, copies_among, filmstrip_sketch, find_copies
from reelcap.pipeline.features.importing import import_features
from reelcap.pipeline.metrics.scoring import score
from reelcap.pipeline.model_folder.trained_videos import hold_out_trained
from reelcap.pipeline.runs import stages
from reelcap.pipeline.runs.provenance import Provenance
from reelcap.pipeline.runs.publish import publish_scores
from reelcap.pipeline.storage.folders import CAPTIONS
from reelcap.pipeline.storage.sealed import read
from reelcap.pipeline.tools.demo_clips import render_demo
from tests.support.tiny_dataset import corpus_of
from tests.support.videos import write_film


def sketches(paths):
    ends = (message for path in paths for message in decode(DecodeRequest(path)) if isinstance(message, End))
    return np.array([filmstrip_sketch(end.filmstrip) for end in ends])


def encoded_again(source, target, scale=1):
    with av.open(source) as video:
        stream = video.streams.video[0]
        size = [round(side * scale / 2) * 2 for side in (stream.codec_context.width, stream.codec_context.height)]
        write_film(
            target, [(frame.to_ndarray(format="rgb24") for frame in video.decode(stream))], stream.guessed_rate, size
        )
    return target


def test_a_run_names_the_copies_and_scores_the_rest_too(tiny, tmp_path, no_java_path, monkeypatch):
    monkeypatch.setenv("PATH", no_java_path)
    videos = shutil.copytree(tiny.videos, tmp_path / "videos")
    (videos / "remuxed.mp4").write_bytes((videos / "clip01.mp4").read_bytes() + b"\0\0\0\x08free")
    encoded_again(videos / "clip02.mp4", videos / "again.mkv")
    captions = tmp_path / "captions.csv"
    captions.write_text(tiny.captions.read_text() + "remuxed,A clock ticks loudly.,test\nagain,the bars flicker,test\n")
    settings = tiny.settings("train.epochs=2")
    corpus = corpus_of(settings, videos, captions, tiny.cache)
    model = stages.train(settings, corpus, tiny.cache)
    predictions = stages.predict(settings, corpus, model, ["val", "test"], tiny.cache)
    scored = stages.score(corpus, predictions, tiny.cache)
    results = publish_scores(settings, corpus, model, predictions, scored, Provenance(), tmp_path, tiny.cache)

    said = {clip: entry["caption"] for clip, entry in read(predictions, CAPTIONS)["test"].items()}
    references = {clip.id: clip.captions for clip in corpus.clips["test"]}
    rest = score({clip: said[clip] for clip in ("clip10", "clip11")}, references, language="en").values
    metrics = json.loads((tmp_path / "metrics.json").read_bytes())
    assert metrics["copies"] == {"test": {"clips": {"again": "clip02", "remuxed": "clip01"}, "scores": rest}}
    assert list(results.scores) == ["val", "test"] and metrics["test"] == score(said, references, language="en").values
    assert any("2 of the 4 test clips" in note and "again (of clip02)" in note for note in metrics["notes"])
    assert "test without copies" in (tmp_path / "report.html").read_text()

    captions.write_text("video,caption,split\nagain,the bars flicker,test\nclip11,a clock,test\n")
    for cache, found in ((tiny.cache, ["again"]), (tmp_path / "another", [])):  # as in `evaluate`
        corpus = corpus_of(settings, videos, captions, cache)
        hold_out_trained(corpus, model.folder, cache, keep=False)
        assert list(find_copies(corpus, ["test"], cache).get("test", ())) == found
        assert any("copies of them are not found" in note for note in corpus.notes) == (not found)


@pytest.mark.parametrize("rows", [1, 4])
def test_imported_features_are_compared_themselves(tiny, tmp_path, rows):
    chance = np.random.default_rng(0)
    arrays = {f"clip{n:02}": chance.random((rows, 40)) * 1000 for n in range(12)}
    arrays["clip10"] = arrays["clip03"] + chance.normal(0, 5, (rows, 40))
    np.savez(tmp_path / "f.npz", **arrays)
    import_features([tmp_path / "f.npz"], "mine", [4], tiny.cache)
    corpus = corpus_of(tiny.settings("streams.motion=mine", "streams.sound="), None, tiny.captions, tiny.cache)
    assert find_copies(corpus, ["val", "test"], tiny.cache) == {"test": {"clip10": "clip03"}}


def test_clips_that_differ_only_in_one_colour_are_no_copies(tiny):
    assert find_copies(tiny.corpus, ["val", "test"], tiny.cache) == {}


@pytest.mark.parametrize("noise", [0, 2])
def test_a_fixed_cameras_clips_are_no_copies_and_a_copy_among_them_is_one(tmp_path, noise):
    """Someone crosses the scene in two clips of three. The rest show it empty."""
    scene = np.random.default_rng(0).integers(40, 216, (6, 8, 3)).repeat(12, 0).repeat(12, 1)

    def frames(number):
        chance = np.random.default_rng(number)
        top, left, speed = chance.integers((0, 0, -5), (48, 96, 6))
        for at in range(12):
            frame = scene + chance.normal(0, noise, scene.shape)
            if number % 3:
                frame[top : top + 24, (left + (speed or 3) * at) % 84 :][:, :12] = 255 * (number % 2)
            yield frame.clip(0, 255).astype(np.uint8)

    paths = [tmp_path / f"{number}.mp4" for number in range(18)]
    for number, path in enumerate(paths):
        write_film(path, [frames(number)], size=(96, 72))
    assert copies_among(sketches([*paths, encoded_again(paths[4], tmp_path / "copy.mp4")]), 12) == [(18, 4)]


def test_copies_are_found_among_many_clips_without_comparing_every_pair():
    clips = np.random.default_rng(0).integers(0, 256, (8 * LEAF_CLIPS, 6, 24), np.uint8)
    clips[-50:] = clips[:50] ^ 3
    assert copies_among(clips, len(clips) - 200) == [(len(clips) - 50 + row, row) for row in range(50)]


@pytest.mark.slow
def test_the_demo_has_no_copies(tmp_path):
    assert copies_among(sketches(sorted(render_demo(tmp_path)[0].iterdir())), 160) == []


@pytest.mark.slow
def test_real_clips_are_told_from_their_smaller_copies(shared, tmp_path):
    clips = sorted((shared / "msvd" / "YouTubeClips").iterdir())
    copies = [encoded_again(clip, tmp_path / f"{clip.stem}.mp4", scale=0.75) for clip in clips[:5]]
    assert copies_among(sketches([*clips, *copies]), 18) == [(30 + row, row) for row in range(5)]
