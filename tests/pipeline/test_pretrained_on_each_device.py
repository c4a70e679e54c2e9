"""The default captioner, Whisper and SigLIP, tiny and seeded, on the CPU and on a GPU."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.settings import Choice, untrained_settings
from reelcap.pipeline.captioning.speech.utterances import Utterance
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.library.search.vectors import Siglip
from reelcap.pipeline.needs import SEARCH_STREAM
from reelcap.pipeline.settings.extract import ExtractSettings
from tests.support.checkpoints import write_tiny_siglip
from tests.support.network_inputs import blocky_frames, inputs_for, least_cosine, load

pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Seeded random weights")


def settings_on(device, precision):
    changes = [f"machine.device={device}", f"extract.precision={precision}", "words.max_words=6"]
    return untrained_settings(Choice(overrides=changes))


def captions(folder, device, precision):
    """Each clip's tokens and their probability. The clips have unlike numbers of frames, so a batch is padded."""
    from reelcap.pipeline.captioning.backends.vlm import VlmBackend

    backend = VlmBackend(settings_on(device, precision), folder)
    clips = [DecodedClip(Path("a.mp4"), 0, 1, frames=blocky_frames(count, 32, 32)) for count in (1, 2, 3)]
    return [(best.ids, best.probability) for (best,) in backend.caption(clips, 1)]


def transcripts(folder, device, precision):
    from reelcap.pipeline.captioning.speech import whisper

    sounds = [np.sin(np.arange(32 * 512, dtype=np.float32) * pitch) for pitch in (0.1, 0.9)]
    spoken = [Utterance(0, 1, sound, np.ones(32), range(32)) for sound in sounds]
    with patch.multiple(whisper, load_detector=lambda: None, utterances=lambda _: iter(spoken), spoken_words=repr):
        return [text for _, _, text in whisper.Whisper(folder, settings_on(device, precision)).cues([])]


def scale_weights(folder, name, factor):
    path = folder / "model.safetensors"
    weights = load_file(path)
    weights[name] *= factor
    save_file(weights, path)


@pytest.fixture
def whisper(tmp_path):
    from tests.support.whisper import write_tiny_whisper

    write_tiny_whisper(tmp_path / "whisper")
    return tmp_path / "whisper"


@pytest.fixture
def own_smolvlm(tmp_path):
    from tests.support.smolvlm import write_tiny_smolvlm

    return write_tiny_smolvlm(tmp_path / "smolvlm")


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_the_default_captioner_says_what_it_does_on_the_cpu_in_fp32(smolvlm, device, precision):
    expected = captions(smolvlm, "cpu", "fp32")
    found = captions(smolvlm, device, precision)
    assert [ids[0] for ids, _ in found] == [ids[0] for ids, _ in expected]  # later, rounding may tip a near tie
    assert [ids for ids, _ in captions(smolvlm, device, "fp32")] == [ids for ids, _ in expected]


def test_whisper_hears_what_it_does_on_the_cpu_in_fp32(whisper, device):
    expected = transcripts(whisper, "cpu", "fp32")
    assert all(len(text) > 4 for text in expected)
    assert [text[:4] for text in transcripts(whisper, device, "fp16")] == [text[:4] for text in expected]


def test_siglip_gives_the_vectors_that_it_does_on_the_cpu_in_fp32(tmp_path, device):
    write_tiny_siglip(folder := tmp_path / "siglip")
    found = []
    for its_device, precision in (("cpu", "fp32"), (device, "fp16")):
        settings = ExtractSettings(weights={SEARCH_STREAM.name: str(folder)}, device=its_device, precision=precision)
        network = load(SEARCH_STREAM.name, tmp_path, folder, device=its_device, precision=precision)
        texts = Siglip(settings, tmp_path).of_texts(["a dog", "dog"])
        found.append(np.concatenate([network.run(inputs_for(network, 2)), texts]))
    assert least_cosine(*found) > 0.999


def test_a_captioner_that_overflows_fp16_goes_on_in_bf16(own_smolvlm, device, caplog):
    scale_weights(own_smolvlm, "model.text_model.layers.0.mlp.down_proj.weight", 1e6)
    assert captions(own_smolvlm, device, "fp16") == captions(own_smolvlm, device, "bf16")
    assert caplog.text.count("overflows fp16, so it goes on in bf16") == 1


def test_a_whisper_that_overflows_fp16_goes_on_in_bf16(whisper, device, caplog):
    scale_weights(whisper, "model.decoder.layers.0.fc2.weight", 1e6)
    assert transcripts(whisper, device, "fp16") == transcripts(whisper, device, "bf16")
    assert caplog.text.count("overflows fp16, so it goes on in bf16") == 1


def test_scores_that_no_precision_can_hold_are_refused(own_smolvlm, device):
    scale_weights(own_smolvlm, "lm_head.weight", torch.nan)
    with pytest.raises(InputError, match="not finite in bf16"):
        captions(own_smolvlm, device, "fp16")
