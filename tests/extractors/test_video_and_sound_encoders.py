"""The `hf:` encoders of video and sound, from a video file to its features, against transformers' own pipelines."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from reelcap.data.errors import InputError
from reelcap.data.video.grid import Stretches
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import scan_video
from reelcap.data.video.sound import Sound
from reelcap.extractors.registry import SPECS
from reelcap.extractors.spec import ExtractorSpec
from reelcap.pipeline.features.build import build_extractor
from reelcap.pipeline.features.compute import Extracted, VideoToExtract, extract_videos
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.settings.extract import ExtractSettings
from tests.support.checkpoints import TINY
from tests.support.network_inputs import inputs_for, least_cosine, load
from tests.support.videos import write_video

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filter")

SETTINGS = ExtractSettings(device="cpu", workers=1)
VISION = TINY | {"patch_size": 8, "image_size": 32, "num_frames": 4}
SQUARE = {"height": 32, "width": 32}


def tiny_model(family):
    """A small model with the head that published checkpoints have, and its processor."""
    library = transformers
    frames = library.VideoMAEImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    match family:
        case "xclip":
            vision = VISION | {"mit_hidden_size": 16, "mit_intermediate_size": 16}
            config = library.XCLIPConfig(vision_config=vision, text_config=TINY | {"vocab_size": 64}, projection_dim=16)
            return library.XCLIPModel(config), frames
        case "videomae":
            return library.VideoMAEForVideoClassification(library.VideoMAEConfig(**VISION)), frames
        case "vjepa2":
            sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "num_pooler_layers": 1}
            predictor = {"pred_hidden_size": 24, "pred_num_hidden_layers": 1, "pred_num_attention_heads": 2}
            config = library.VJEPA2Config(**sizes, **predictor, patch_size=8, crop_size=32, frames_per_clip=4)
            return library.VJEPA2ForVideoClassification(config), library.VJEPA2VideoProcessor(crop_size=32)
        case "whisper":
            sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
            halves = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()}
            config = library.WhisperConfig(**halves, d_model=32, max_source_positions=100)
            return library.WhisperForConditionalGeneration(config), library.WhisperFeatureExtractor(chunk_length=2)
        case "wav2vec2":
            config = library.Wav2Vec2Config(**TINY, conv_dim=(8,) * 7, num_conv_pos_embeddings=16)
            return library.Wav2Vec2ForCTC(config), library.Wav2Vec2FeatureExtractor()
        case "ast":
            config = library.ASTConfig(**TINY, max_length=206)
            return library.ASTForAudioClassification(config), library.ASTFeatureExtractor(max_length=206)


class Published:
    """A tiny model of seeded weights, saved as transformers saves it."""

    def __init__(self, family, folder):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model, self.processor = tiny_model(family)
        self.model = model.eval().base_model
        self.folder = folder
        self.name = f"hf:{folder}"
        model.save_pretrained(folder)
        self.processor.save_pretrained(folder)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    families = ("xclip", "videomae", "vjepa2", "whisper", "wav2vec2", "ast")
    return {family: Published(family, tmp_path_factory.mktemp(family)) for family in families}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "a.mov"
    return write_video(path, seconds=6, sound=True, size=(64, 64), sound_codec="pcm_s16le")


def features_of(path, streams, cache, cutting=None):
    """Each clip's features of each stream, all from one reading of the video."""
    identities = [identify(stream, SETTINGS, cache) for stream in streams]
    networks = {identity: load_network(identity, SETTINGS, cache) for identity in identities}
    outcomes = filter(None, extract_videos([VideoToExtract(path, identities, cutting)], networks, SETTINGS))
    clips = [outcome for _, outcome in outcomes if isinstance(outcome, Extracted)]
    return [dict(zip(streams, map(clip.features.get, identities), strict=True)) for clip in clips]


@torch.no_grad()
def seen(model, processor, path, seconds):
    """Transformers' vector for the frames that a video shows at these times."""
    scan = scan_video(path)
    pictures = Pictures(scan)
    frames = [pictures.frame(int((scan.frame_seconds <= second + 1e-6).sum()) - 1) for second in seconds]
    [pixels] = processor([frames], return_tensors="pt").values()
    if model.config.model_type == "xclip":
        return model.get_video_features(pixels).pooler_output[0]
    return model(pixels).last_hidden_state[0].mean(0)


@torch.no_grad()
def heard(model, processor, path, start, end):
    """Transformers' outputs for a stretch of a video's sound, in order of time and without those for padding."""
    samples = Sound(scan_video(path), 16_000).samples(round(start * 16_000), round(end * 16_000))
    inputs = processor(samples, sampling_rate=16_000, return_tensors="pt")
    if model.config.model_type == "whisper":
        return model.encoder(**inputs).last_hidden_state[0, : round(50 * (end - start))]
    outputs = model(**inputs).last_hidden_state[0]
    if model.config.model_type == "wav2vec2":
        return outputs
    return outputs[2:].reshape(12, 20, -1).mean(0)[: round(10 * (end - start))]  # AST: 12 frequencies, 20 times


def pooled(outputs, steps):
    """The means of equal parts of the outputs. Repeating each lets a part take just its share of one."""
    return outputs.repeat_interleave(steps, dim=0).unflatten(0, (steps, -1)).mean(1)


@pytest.fixture(scope="module")
def extracted(published, video, tmp_path_factory):
    """The features of the whole video, by family and number of steps."""
    streams = {(family, steps): Stream(one.name, steps) for family, one in published.items() for steps in (2, 6)}
    [features] = features_of(video, list(streams.values()), tmp_path_factory.mktemp("cache"))
    return {key: features[stream] for key, stream in streams.items()}


@pytest.mark.parametrize(
    ("family", "seconds"),
    [
        ("xclip", [3.375, 4.125, 4.875, 5.625]),
        ("videomae", [4.3, 4.433, 4.567, 4.7]),
        ("vjepa2", [4.125, 4.375, 4.625, 4.875]),
    ],
)
def test_a_video_encoder_sees_the_frames_that_it_was_trained_on(published, video, extracted, family, seconds):
    one = published[family]
    np.testing.assert_allclose(extracted[family, 2][1], seen(one.model, one.processor, video, seconds), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "steps", "stretches"),
    [
        ("wav2vec2", 2, [(0, 6)]),
        ("wav2vec2", 6, [(0, 6)]),
        ("whisper", 2, [(0.5, 2.5), (3.5, 5.5)]),  # these small models hear about two seconds
        ("whisper", 6, [(0, 2), (2, 4), (4, 6)]),
        ("ast", 6, [(0, 2), (2, 4), (4, 6)]),
    ],
)
def test_a_sound_encoders_outputs_are_pooled_over_each_step(published, video, extracted, family, steps, stretches):
    one = published[family]
    outputs = [heard(one.model, one.processor, video, *stretch) for stretch in stretches]
    expected = torch.cat([pooled(each, steps // len(stretches)) for each in outputs])
    np.testing.assert_allclose(extracted[family, steps], expected, atol=1e-4)


def test_overlapping_and_tiny_spans_share_a_reading_with_other_sound_streams(published, video, tmp_path):
    streams = [Stream(published[family].name, 2) for family in ("whisper", "ast", "wav2vec2")]
    log_mel = Stream("log-mel", 2)
    spans = ((0.0, 1.0), (0.2, 1.175), (0.5, 1.5), (2.0, 2.01))  # the second is as long as a patch of log-mel's
    together = features_of(video, [*streams, log_mel], tmp_path, spans)
    for stream, family in zip(streams, ("whisper", "ast", "wav2vec2"), strict=True):
        one = published[family]
        for clip, span in ((0, spans[0]), (2, spans[2])):
            expected = pooled(heard(one.model, one.processor, video, *span), 2)
            np.testing.assert_allclose(together[clip][stream], expected, atol=1e-4)
        assert together[3][stream].shape == (2, 32)
    for clip, alone in zip(together, features_of(video, [log_mel], tmp_path, spans), strict=True):
        np.testing.assert_allclose(clip[log_mel], alone[log_mel], atol=1e-6)


def test_a_silent_video_gets_zeros_and_whole_frame_leaves_sound_alone(published, tmp_path):
    stream = Stream(published["whisper"].name, 3, json.dumps({"whole_frame": True}))
    [features] = features_of(write_video(tmp_path / "a.mp4"), [stream], tmp_path)
    np.testing.assert_array_equal(features[stream], np.zeros((3, 32)))


@pytest.mark.parametrize(
    ("steps", "duration", "expected"),
    [
        (80, 30, [(15, 30, 80)]),
        (5, 50, [(10, 20, 2), (35, 30, 3)]),
        (2, 7200, [(1800, 30, 1), (5400, 30, 1)]),
    ],
)
def test_stretches_are_few_and_of_whole_steps(steps, duration, expected):
    assert Stretches(steps, 30).cut(duration) == expected


@pytest.mark.parametrize("family", ["xclip", "videomae", "vjepa2", "whisper", "wav2vec2", "ast"])
def test_half_precision_gives_nearly_the_same_features(published, tmp_path, family):
    full = load(published[family].name, tmp_path)
    half = load(published[family].name, tmp_path, precision="bf16")
    inputs = inputs_for(full)
    assert half.precision == "bf16"
    assert least_cosine(half.run(inputs), full.run(inputs)) > 0.999


def test_a_model_for_another_rate_of_sound_is_refused(published, tmp_path):
    published["wav2vec2"].model.save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="takes sound at 8000 Hz"):
        load(f"hf:{tmp_path}", tmp_path)


@pytest.fixture
def wrapping(monkeypatch):
    def wrap(make_model, checkpoint):
        """The model in a plug-in that holds it as `self.model`, after Reelcap has loaded the checkpoint."""

        def build():
            network = torch.nn.ModuleDict({"model": make_model()})
            network.preprocessing = "raw"
            return network

        monkeypatch.setitem(SPECS, "mine", ExtractorSpec("mine", "sound", build=build, files=(checkpoint.name,)))
        return build_extractor("mine", checkpoint).extractor.model

    return wrap


@pytest.mark.parametrize("family", ["xclip", "whisper", "wav2vec2", "ast"])
def test_a_plug_in_that_wraps_a_hub_model_gets_its_published_weights(published, wrapping, family):
    model = published[family].model
    loaded = wrapping(lambda: type(model)(model.config), published[family].folder / "model.safetensors")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("layers", "fault"), [(1, "unexpected"), (3, "missing")])
def test_a_wrapped_model_of_another_shape_is_refused(published, wrapping, layers, fault):
    config = replace(published["ast"].model.config, num_hidden_layers=layers)
    with pytest.raises(InputError, match=rf"not weights for mine \(tensors: 16 {fault}, such as"):
        wrapping(lambda: transformers.ASTModel(config), published["ast"].folder / "model.safetensors")


def test_a_plug_in_may_wrap_any_other_module_too(wrapping, tmp_path):
    torch.save({"weight": torch.tensor([[2.0, 3]])}, tmp_path / "w.pt")
    assert wrapping(lambda: torch.nn.Linear(2, 1, bias=False), tmp_path / "w.pt").weight.tolist() == [[2, 3]]


@pytest.mark.slow
@pytest.mark.parametrize("repo", ["microsoft/xclip-base-patch32", "openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_real_weights_give_transformers_own_output_on_a_real_clip(shared, tmp_path, repo):
    clip = min((shared / "with-sound").glob("*.mp4"))
    stream = Stream(f"hf:{repo}", 2)
    try:
        [features] = features_of(clip, [stream], tmp_path, ((0.0, 4.0),))
    except InputError as error:
        if "Could not get" not in str(error):
            raise
        pytest.skip(f"the hub does not serve {repo} here")
    [folder] = (tmp_path / "weights").iterdir()
    model = transformers.AutoModel.from_pretrained(folder)
    if "xclip" in repo:
        processor = transformers.AutoImageProcessor.from_pretrained(folder)
        expected = torch.stack([seen(model, processor, clip, start + (np.arange(8) + 0.5) / 4) for start in (0, 2)])
    else:
        expected = pooled(heard(model, transformers.AutoFeatureExtractor.from_pretrained(folder), clip, 0, 4), 2)
    assert least_cosine(features[stream], expected) > 0.9999
    assert least_cosine(features[stream], expected.flip(0)) < 0.999  # the steps are told apart
