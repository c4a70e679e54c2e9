import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn

from benchmarks.baselines.networks import plain_network
from reelcap.data.errors import InputError
from reelcap.extractors.checkpoint import read_checkpoint
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.timm_model import TimmModel, timm_pixels
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.settings.extract import ExtractSettings
from tests.support.checkpoints import write_seeded, write_tiny_encoder
from tests.support.network_inputs import blocky_frames, inputs_for, least_cosine, load


@pytest.mark.parametrize(
    "name", ["test_efficientnet.r160_in1k", "test_nfnet.r160_in1k", "test_vit.r160_in1k", "test_convnext.r160_in1k"]
)
def test_timm_families_give_timms_features_from_timms_preprocessing(tmp_path, name):
    weights = write_seeded(name, tmp_path)
    network = load(name, tmp_path, weights)
    frame = blocky_frames(1, 240, 328)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(timm.get_pretrained_cfg(name).to_dict()))
    theirs, ours = transform(Image.fromarray(frame[0]))[None], network.prepare(frame)
    assert (ours - theirs).abs().max() < 0.04  # two grey levels
    reference = plain_network(name, read_checkpoint(weights).tensors)
    assert least_cosine(network.run(ours[None]), reference(theirs[None])) > 0.9999


@pytest.mark.parametrize("name", ["inception_v3.tf_in1k", "volo_d4_448.sail_in1k", "deepseek_vit_412m"])
@pytest.mark.parametrize("size", [(240, 328), (400, 184)])
def test_timms_crop_squash_and_border_modes(name, size):
    config, frame = timm.get_pretrained_cfg(name), blocky_frames(1, *size)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(config.to_dict()))
    ours = timm_pixels(config).apply(torch.from_numpy(frame))[0]
    assert (ours - transform(Image.fromarray(frame[0]))).abs().max() < 0.04


def test_a_model_that_folding_would_change_stays_unfolded():
    class NormFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 3), nn.BatchNorm2d(3)
            self.norm.running_mean += 1

        def forward(self, images):
            return self.conv(self.norm(images).relu()).flatten(1)

    network = TimmModel(NormFirst(), Pixels(resize=8, crop=(8, 8), mean=(0, 0, 0), std=(1, 1, 1))).eval()
    windows = torch.ones(1, 1, 3, 8, 8)
    before = network(windows)
    network.fold_batch_norms()
    assert torch.equal(network(windows), before)


@pytest.mark.parametrize(
    ("typo", "advice"),
    [
        ("resnet18.a1_inlk", "'resnet18.a1_in1k'"),
        ("vgish", "'vggish'"),
        ("I3D_inception", "'i3d-inception'"),
        ("facebook/dinov2-small", "hf:facebook/dinov2-small"),
    ],
)
def test_a_wrong_name_gets_the_nearest(tmp_path, typo, advice):
    with pytest.raises(InputError, match=f"No extractor is called '{typo}'.*{advice}"):
        identify(Stream(typo, 4), ExtractSettings(), tmp_path)


@pytest.mark.parametrize(("family", "width"), [("dinov2", 64), ("clip", 24), ("siglip", 32)])
def test_encoders_give_what_the_whole_model_gives(tmp_path, family, width):
    pytest.importorskip("transformers")
    model = write_tiny_encoder(family, tmp_path / "model")
    network = load(f"hf:{tmp_path / 'model'}", tmp_path)
    windows = inputs_for(network)
    with torch.no_grad():
        if family == "dinov2":
            output = model(windows[:, 0])
            expected = torch.cat([output.pooler_output, output.last_hidden_state[:, 1:].mean(1)], dim=1)
        else:
            expected = model.get_image_features(pixel_values=windows[:, 0]).pooler_output
    assert expected.shape == (2, width)
    np.testing.assert_allclose(network.run(windows), expected, atol=1e-5)


def test_an_encoders_settings_are_part_of_its_identity_and_must_fit_its_weights(tmp_path):
    pytest.importorskip("transformers")
    write_tiny_encoder("dinov2", tmp_path / "model")
    stream, config = Stream(f"hf:{tmp_path / 'model'}", 4), tmp_path / "model" / "config.json"
    first = identify(stream, ExtractSettings(), tmp_path)
    config.write_text(config.read_text().replace('"gelu"', '"relu"'))
    assert identify(stream, ExtractSettings(), tmp_path).weights != first.weights
    config.write_text(config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 3'))
    config.write_text(config.read_text().replace('"out_', '"unused_out_').replace('"stage_names', '"unused_names'))
    with pytest.raises(InputError, match=r"missing, such as encoder\.layer\.2"):
        identify(stream, ExtractSettings(), tmp_path)


def test_without_transformers_the_extra_is_named_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="`encoders` extra"):
        identify(Stream("hf:facebook/dinov2-small", 4), ExtractSettings(), tmp_path)
    assert not (tmp_path / "weights").exists()


@pytest.mark.slow
def test_real_dinov2_equals_transformers_own_pipeline(tmp_path):
    transformers = pytest.importorskip("transformers")
    try:
        network = load("hf:facebook/dinov2-small", tmp_path)
    except InputError as error:
        if "Could not get" not in str(error):
            raise
        pytest.skip(f"needs the Hugging Face hub: {error}")
    folder, frames = tmp_path / "weights" / "hf--facebook--dinov2-small", blocky_frames(2, 240, 320)
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(list(frames), return_tensors="pt")
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained(folder)(**pixels).last_hidden_state
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    assert expected.shape == (2, 768)
    assert least_cosine(network.run(network.prepare(frames)[:, None]), expected) > 0.9999


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "inception_resnet_v2.tf_in1k", "inception_v3.tv_in1k"])
def test_real_weights_give_timms_own_output_on_real_frames(shared, tmp_path, name):
    import timm
    from PIL import Image

    from reelcap.data.video.pictures import Pictures
    from reelcap.data.video.scan import scan_video

    try:
        network = load(name, tmp_path)
    except InputError as error:
        if "Could not get" not in str(error):
            raise
        pytest.skip(f"the hub does not serve {name} here")
    frames = [Pictures(scan_video(clip)).frame(20) for clip in sorted((shared / "with-sound").glob("*.mp4"))]
    checkpoint = {"file": str(tmp_path / "weights" / name / "model.safetensors")}
    model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=checkpoint, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        expected = model(torch.stack([transform(Image.fromarray(frame)) for frame in frames]))
    assert least_cosine(network.run(torch.stack([network.prepare(frame[None]) for frame in frames])), expected) > 0.9999
