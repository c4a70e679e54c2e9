"""A span of a long file against the same part cut out."""

import csv
import json
from dataclasses import replace
from fractions import Fraction

import av
import h5py
import numpy as np
import pytest

from reelcap.data.errors import InputError
from reelcap.pipeline.features import compute
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.folders import SCORES
from reelcap.pipeline.storage.sealed import read
from tests.support.commands import command
from tests.support.tiny_dataset import corpus_of
from tests.support.videos import clock_frame

RATE, SOUND_RATE = 25, 48_000


def write_part(path, film, start, end):
    """Without loss, so that a part holds the very frames and samples of its film. The pitch rises with the time."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("png", rate=RATE)
        pictures.width, pictures.height, pictures.pix_fmt = 96, 64, "rgb24"
        track = container.add_stream("pcm_s16le", rate=SOUND_RATE, layout="mono")
        for at, number in enumerate(range(round(start * RATE), round(end * RATE))):
            frame = av.VideoFrame.from_ndarray(clock_frame(number / RATE, seed=film), format="rgb24")
            frame.pts = at
            container.mux(pictures.encode(frame))
        container.mux(pictures.encode())
        times = np.arange(round(start * SOUND_RATE), round(end * SOUND_RATE)) / SOUND_RATE
        wave = 0.4 * np.sin(2 * np.pi * (200 + 10 * film + 150 * times) * times)
        noise = np.random.default_rng(film).normal(0, 0.03, round(end * SOUND_RATE))[-len(times) :]
        samples = av.AudioFrame.from_ndarray(((wave + noise) * 2**15).astype(np.int16)[None], "s16", "mono")
        samples.sample_rate, samples.time_base, samples.pts = SOUND_RATE, Fraction(1, SOUND_RATE), 0
        container.mux(track.encode(samples))


@pytest.fixture(scope="module")
def both(dataset, tmp_path_factory):
    """Overlapping spans of six films, and the same as files of their own."""
    folder, parts = (
        tmp_path_factory.mktemp("spans"),
        {"it begins": (0, 2), "in the middle": (1, 3.2), "the end": (3, 5)},
    )
    rows = {"long": [("video", "start", "end", "caption", "split")], "cut": [("video", "caption", "split")]}
    for film, split in enumerate(["train"] * 4 + ["val", "test"]):
        write_part(folder / f"long/f{film}.mov", film, 0, 5)
        for caption, (start, end) in parts.items():
            write_part(folder / f"cut/f{film}@{start}-{end}.mov", film, start, end)
            rows["long"].append((f"f{film}", start, end, caption, split))
            rows["cut"].append((f"f{film}@{start}-{end}", caption, split))
    settings, decoded, corpora, decode_all = load_settings(dataset.preset), [], {}, compute.decode_all
    with pytest.MonkeyPatch.context() as changed:
        changed.setattr(compute, "decode_all", lambda asked, *rest: decoded.extend(asked) or decode_all(asked, *rest))
        for name, table in rows.items():
            with (folder / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(table)
            corpora[name] = corpus_of(settings, folder / name, folder / f"{name}.csv", folder / "cache")
    return folder, settings, corpora, [request.path for request in decoded]


def test_a_span_has_the_features_of_its_part_cut_out_and_a_file_is_decoded_once(both):
    folder, _, corpora, decoded = both
    assert len(decoded) == len(set(decoded)) == 6 + 18
    for long, cut in zip(corpora["long"].manifests, corpora["cut"].manifests, strict=True):
        ours, theirs = open_features(long, folder / "cache"), open_features(cut, folder / "cache")
        assert len(ours) == 18
        assert np.abs(ours["f0@0-2"] - ours["f0@1-3.2"]).max() > 0.1
        for clip in theirs:
            np.testing.assert_allclose(ours[clip], theirs[clip], atol=0.01)


@pytest.mark.slow
def test_a_model_of_spans_scores_as_one_of_the_clips_cut_apart(both, no_java_path, monkeypatch):
    monkeypatch.setenv("PATH", no_java_path)
    folder, settings, corpora, _ = both
    settings = replace(settings, train=replace(settings.train, epochs=30))
    scores, cache = {}, folder / "cache"
    for name, corpus in corpora.items():
        predictions = stages.predict(settings, corpus, stages.train(settings, corpus, cache), ["test"], cache)
        scores[name] = read(stages.score(corpus, predictions, cache), SCORES)["test"]["values"]
    assert scores["long"] == pytest.approx(scores["cut"])
    assert scores["long"]["ROUGE-L"] > 90


def test_spans_are_exported_and_imported_under_their_ids(both, dataset, tmp_path):
    folder, _, corpora, _ = both
    given = ["--videos", folder / "long", "--captions", folder / "long.csv", "--cache", folder / "cache"]
    command("export", "log-mel", *given, "--out", tmp_path / "sound.h5")
    with h5py.File(tmp_path / "sound.h5") as file:
        assert len(file) == 18
    command("import", tmp_path / "sound.h5", "--name", "mine", "--steps", 4, "--cache", tmp_path)
    settings = load_settings(dataset.preset, ["streams.motion=", "streams.sound=mine"])
    [imported] = corpus_of(settings, None, folder / "long.csv", tmp_path).manifests
    expected = open_features(corpora["long"].manifests[1], folder / "cache")["f5@1-3.2"]
    np.testing.assert_allclose(open_features(imported, tmp_path)["f5@1-3.2"], expected, atol=1e-6)


def test_a_whole_videos_imported_rows_are_cut_by_the_times(dataset, tmp_path):
    np.savez(tmp_path / "rows.npz", a=np.arange(20.0)[:, None], b=np.zeros((8, 1)))
    record = {"timestamps": [[2, 6], [0, 2]], "sentences": ["a man", "a dog"]}
    (captions := tmp_path / "captions.json").write_text(json.dumps({"a": record, "b": record}))
    options = ["import", tmp_path / "rows.npz", "--name", "mine", "--steps", 4, "--cache", tmp_path]
    with pytest.raises(InputError, match="--rows-per-second"):
        command(*options, "--captions", captions)
    command(*options, "--captions", captions, "--rows-per-second", 2)
    settings = load_settings(dataset.preset, ["streams.motion=", "streams.sound=mine"])
    [imported] = corpus_of(settings, None, captions, tmp_path).manifests
    assert open_features(imported, tmp_path)["a@2-6"].ravel().tolist() == [4.5, 6.5, 8.5, 10.5]
