"""The stages from video files to captions, on the CPU and on a GPU. Weights are seeded, so nothing is downloaded."""

import shutil
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import torch

from reelcap.data.errors import InputError
from reelcap.models.sbat.network import Sbat
from reelcap.pipeline.captioning.backends.model import choose_model
from reelcap.pipeline.captioning.backends.settings import Choice
from reelcap.pipeline.captioning.backends.trained import TrainedBackend
from reelcap.pipeline.devices.rehearsal import rehearse
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.library.loaded_model import LoadedModel
from reelcap.pipeline.model_folder.card import CONFIG
from reelcap.pipeline.model_folder.saved_model import SavedModel
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import ONLY, load_settings, to_toml
from reelcap.pipeline.storage.folders import CAPTIONS, HISTORY
from reelcap.pipeline.storage.sealed import read
from tests.support.checkpoints import write_seeded
from tests.support.network_inputs import inputs_for, least_cosine, load
from tests.support.tiny_dataset import corpus_of

pytestmark = pytest.mark.filterwarnings("ignore:Seeded random weights")
SMALL_RESNET = "test_resnet.r160_in1k"
each_model = pytest.mark.parametrize("model", ["sbat", "tdam"])


def on(device):
    return f"extract.device={device}", f"machine.device={device}"


def captions_of(settings, corpus, model, cache):
    entries = read(stages.predict(settings, corpus, model, ["test"], cache), CAPTIONS)["test"]
    return [entries[video]["caption"] for video in ("clip10", "clip11")]


def losses_of(output):
    return [epoch["loss"] for epoch in read(output, HISTORY)["epochs"]]


@contextmanager
def scarce_memory(device, module, method, most):
    """A batch of more than `most` asks for more memory than there is. On a GPU the refusal is the allocator's own."""
    working, refused = getattr(module, method), []

    def limited(*given):
        batch = given[-1] if method == "forward" else given[1][0]
        if len(batch) > most:
            refused.append(len(batch))
            if device == "cpu":
                raise torch.OutOfMemoryError
            torch.empty(1 << 42, device=device)
        return working(*given)

    with patch.object(module, method, limited):
        yield refused


def test_the_rehearsal_runs_and_leaves_the_random_state_alone(device):
    torch.manual_seed(0)
    expected = torch.rand(3, device=device)
    torch.manual_seed(0)
    with torch.inference_mode():
        rehearse(torch.device(device))
    assert torch.equal(torch.rand(3, device=device), expected)


def test_extraction_in_one_batched_run_gives_each_clips_features_alone_on_the_cpu(dataset, tmp_path, device):
    image = [f"streams.image={SMALL_RESNET}", f"extract.weights.{SMALL_RESNET}={write_seeded(SMALL_RESNET, tmp_path)}"]
    sides = {"alone": ["extract.group_size=1"], "together": [*on(device), "extract.workers=3"]}
    found = {}
    for side, changes in sides.items():
        settings = load_settings(dataset.preset, [*image, "streams.motion=", "extract.fixed_batches=false", *changes])
        corpus = corpus_of(settings, dataset.videos, dataset.captions, tmp_path / side)
        streams = (open_features(manifest, tmp_path / side) for manifest in corpus.manifests)
        found[side] = [np.stack([stream[f"clip{n:02}"] for n in range(12)]) for stream in streams]
    (sound, pictures), (expected_sound, expected) = found["together"], found["alone"]
    np.testing.assert_allclose(sound, expected_sound, atol=1e-3)
    distances = np.linalg.norm(pictures.reshape(48, 1, -1) - expected.reshape(48, -1), axis=-1)
    assert distances.argmin(axis=1).tolist() == list(range(48)) and least_cosine(pictures, expected) > 0.999


@each_model
def test_both_phases_learn_and_the_cpu_then_says_the_same(tiny, device, model):
    changes = [f"model={model}", "train.epochs=12", "step2.epochs=2", "step2.threshold=3"]
    settings = tiny.settings(*changes, *on(device))
    first = stages.train(settings, tiny.corpus, tiny.cache)
    second = stages.step2(settings, tiny.corpus, first, tiny.cache)
    epochs = read(second, HISTORY)["epochs"]
    assert epochs[11]["loss"] < epochs[0]["loss"] / 2 and epochs[-1]["reward"] > 1 and epochs[-1]["skipped"] == 0
    quiet, loud = captions = captions_of(settings, tiny.corpus, second, tiny.cache)
    assert "in silence" in quiet and "loudly" in loud
    stages.predict_stage(settings, tiny.corpus, second, ["test"], tiny.cache).discard()
    assert captions_of(tiny.settings(*changes), tiny.corpus, second, tiny.cache) == captions


@each_model
@pytest.mark.parametrize(
    ("device", "graphs"), [("cpu", False), *(pytest.param("cuda", one, marks=pytest.mark.gpu) for one in (False, True))]
)
def test_a_resumed_run_has_the_losses_of_an_undisturbed_one(tiny, device, graphs, model, caplog):
    """To rounding, since a GPU adds in no fixed order. Other dropout masks would move a loss by far more."""
    changes = f"model={model}", "train.epochs=2", "train.precision=fp32", f"machine.cuda_graphs={graphs}"
    settings, updates = tiny.settings(*on(device), *changes, "machine.checkpoint_seconds=0"), []
    expected = losses_of(stages.train(settings, tiny.corpus, tiny.cache))
    shutil.rmtree(tiny.cache / "stages")
    with pytest.raises(ZeroDivisionError):
        stages.train(settings, tiny.corpus, tiny.cache, lambda done, *_: 1 / (done - 3))
    resumed = stages.train(settings, tiny.corpus, tiny.cache, lambda done, *_: updates.append(done))
    assert updates == [4, 5, 6, 7, 8] and losses_of(resumed) == pytest.approx(expected, rel=1e-4)
    assert "without CUDA graphs" not in caplog.text


def test_extraction_halves_a_batch_that_does_not_fit(tmp_path, device):
    network = load(SMALL_RESNET, tmp_path, write_seeded(SMALL_RESNET, tmp_path), device=device, precision="bf16")
    inputs = inputs_for(network, 8)
    expected = network.run(inputs)
    with scarce_memory(device, network.extractor, "forward", most=2) as refused, patch.object(network, "batch", 8):
        assert least_cosine(network.run(inputs), expected) > 0.9999
    assert refused == [8, 4]


def test_search_halves_a_batch_that_does_not_fit_and_training_says_what_to_change(tiny, device):
    settings = tiny.settings(*on(device), "train.epochs=1")
    with scarce_memory(device, Sbat, "encode", most=1), pytest.raises(InputError, match=r"lower train\.batch_size"):
        stages.train(settings, tiny.corpus, tiny.cache)
    folder = stages.train(settings, tiny.corpus, tiny.cache).folder
    backend = TrainedBackend(SavedModel.load(folder, settings, tiny.cache, torch.device(device)), settings)
    with patch("reelcap.pipeline.captioning.backends.trained.free_bytes", return_value=13e9):
        assert backend.most_clips(1) == {"cpu": 128, "cuda": 3 * 128}[device]
    streams = [open_features(manifest, tiny.cache) for manifest in tiny.corpus.manifests]
    clips = [DecodedClip(one.path, 0, 1, [its[one.id] for its in streams]) for one in tiny.corpus.clips["train"]]
    expected = [best.text for best, *_ in backend.caption(clips, 1)]
    with scarce_memory(device, Sbat, "encode", most=2) as refused:
        assert [best.text for best, *_ in backend.caption(clips, 1)] == expected
    assert refused == [8, 4, 4]


def test_the_pretrained_captioner_is_fine_tuned_and_then_captions_files(smolvlm, dataset, tmp_path, device):
    changes = [f"smolvlm.checkpoint={smolvlm}", "extract.precision=fp32", "words.max_words=12", "data.language=en"]
    changes += ["train.epochs=30", "train.learning_rate=0.02", "train.keep_epoch=last"]
    settings = load_settings("pretrained", [*changes, *on(device)])
    corpus = corpus_of(settings, dataset.videos, dataset.captions, tmp_path)
    model = stages.train(settings, corpus, tmp_path)
    assert losses_of(model)[-1] < losses_of(model)[0] / 3
    captions = captions_of(settings, corpus, model, tmp_path)
    assert all(caption.startswith(("A clock ticks", "the bars flicker")) for caption in captions)
    (model.folder / CONFIG).write_text(to_toml({ONLY: settings}))
    live = LoadedModel(choose_model(Choice(model.folder, overrides=on(device)), tmp_path)).caption(
        sorted(dataset.videos.iterdir())[10:]
    )
    assert [result.caption for result in live] == captions
