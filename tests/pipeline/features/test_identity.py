import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import Store
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import scan_video
from reelcap.extractors.sharded import SEEDED_KEY
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream, identify, require_weights, streams_of
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.features.plan import manifest, plan
from reelcap.pipeline.features.preprocessing import is_blurred
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.weights import record
from reelcap.pipeline.weights.locate import find_weights, weights_folder
from tests.support.checkpoints import write_seeded, write_tiny_encoder
from tests.support.videos import write_film, write_video

TINY = "test_resnet.r160_in1k"
STREAM = Stream(TINY, 4)
DEFAULTS = ExtractSettings()


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    def refuse(*_):
        raise InputError("tried to download")

    monkeypatch.setattr(record, "fetch", refuse)


def naming(path, name=TINY):
    return ExtractSettings(weights={name: str(path)})


def unmarked(folder, shift=0.0):
    """Stands in for a publisher's file."""
    path = write_seeded(TINY, folder)
    save_file({key: value + shift for key, value in load_file(path).items() if key != SEEDED_KEY}, path)
    return path


def stored(identity, cache):
    Store(cache, identity).write([StoredVideo("video", np.ones((identity.steps, 2), np.float32))], "fp32")
    return identity


def test_identity_follows_the_weights_and_not_their_path_or_the_precision(tmp_path):
    path = unmarked(tmp_path / "a")
    first = identify(STREAM, naming(path), tmp_path)
    moved = naming(shutil.copy(path, tmp_path / "renamed.bin"))
    assert identify(STREAM, replace(moved, precision="bf16"), tmp_path) == first
    assert identify(STREAM, naming(unmarked(tmp_path / "b", shift=0.1)), tmp_path).key != first.key


def test_the_store_gives_the_same_identity_as_the_network(tmp_path):
    settings = naming(write_seeded(TINY, tmp_path))
    fresh = identify(Stream(TINY, 6), settings, tmp_path)
    stored(identify(STREAM, settings, tmp_path), tmp_path)
    assert identify(Stream(TINY, 6), settings, tmp_path) == fresh
    assert fresh.seeded


def test_whole_frame_shows_an_image_network_the_edges_and_keeps_its_features_apart(tmp_path):
    weights = f"extract.weights.{TINY}={write_seeded(TINY, tmp_path)}"
    frames = np.zeros((2, 90, 160, 3), np.uint8)
    frames[1, :, :20] = 255  # the two differ only at the left edge
    identities = []
    for whole_frame in (False, True):
        settings = load_settings("laptop-sbat", [f"streams.image={TINY}", weights, f"whole_frame={whole_frame}"])
        image, motion, _ = streams_of(settings)
        identities.append(stored(identify(image, settings.extract, tmp_path), tmp_path))
        dark, edged = load_network(identities[-1], settings.extract, tmp_path).prepare(frames)
        assert dark.equal(edged) != whole_frame
        assert motion == Stream("frame-difference", 12)
    cropped, whole = identities
    assert not whole.can_replace(cropped) and not cropped.can_replace(whole)


def test_stored_features_need_no_weights_until_more_are_wanted(tmp_path):
    folder = unmarked(weights_folder(TINY, tmp_path)).parent
    identity = stored(identify(STREAM, DEFAULTS, tmp_path), tmp_path)
    shutil.rmtree(folder)
    assert identify(STREAM, DEFAULTS, tmp_path) == identity
    with pytest.raises(InputError, match="tried to download"):
        require_weights(identity, DEFAULTS, tmp_path)


def test_seeded_features_never_stand_in_for_the_publishers(tmp_path):
    identity = stored(identify(STREAM, naming(write_seeded(TINY, tmp_path)), tmp_path), tmp_path)
    with pytest.raises(InputError, match="tried to download"):
        identify(STREAM, DEFAULTS, tmp_path)
    with pytest.raises(InputError, match="seeded weights"):
        require_weights(identity, DEFAULTS, tmp_path)


def test_two_stored_sets_are_not_chosen_between_silently(tmp_path):
    for shift in (0.0, 0.1):
        stored(identify(STREAM, naming(unmarked(tmp_path / str(shift), shift)), tmp_path), tmp_path)
    with pytest.raises(InputError, match="several sets"):
        identify(STREAM, DEFAULTS, tmp_path)


def test_other_weights_or_another_version_cannot_continue_a_stream(tmp_path):
    settings = naming(unmarked(tmp_path / "a"))
    identity = identify(STREAM, settings, tmp_path)
    require_weights(identity, settings, tmp_path)
    with pytest.raises(InputError, match="not the weights that made"):
        require_weights(identity, naming(unmarked(tmp_path / "b", shift=0.1)), tmp_path)
    with pytest.raises(InputError, match="version 99"):
        require_weights(replace(identity, version=99), settings, tmp_path)


def test_imported_features_have_any_name(tmp_path):
    identity = stored(Identity("their-resnet", 4, "abc", "", 1, imported=True), tmp_path)
    assert identify(Stream("their-resnet", 4), DEFAULTS, tmp_path) == identity


def test_one_folder_can_hold_every_networks_weights(tmp_path):
    for file in ("c3d.pickle", "model_rgb.pth", "vggish.pt"):
        (tmp_path / file).touch()
    settings = ExtractSettings(weights=dict.fromkeys(("c3d", "i3d-inception", "vggish", "i3d"), str(tmp_path)))
    found = [find_weights(name, settings, tmp_path).name for name in ("c3d", "i3d-inception-shared", "vggish")]
    assert found == ["c3d.pickle", "model_rgb.pth", "vggish.pt"]
    with pytest.raises(InputError, match=r"holds no I3D_8x8_R50\.pyth"):
        find_weights("i3d", settings, tmp_path)


def test_a_mistyped_path_is_not_passed_over_for_a_download(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.pth: no such file"):
        identify(STREAM, naming(tmp_path / "nowhere.pth"), tmp_path)


def test_stored_streams_are_identified_without_torch(tmp_path):
    unmarked(weights_folder(TINY, tmp_path))
    keys = [stored(identify(Stream(name, 4), DEFAULTS, tmp_path), tmp_path).key for name in (TINY, "log-mel")]
    program = f"""
import pathlib, sys
from reelcap.pipeline.features.identity import ExtractSettings, Stream, identify
for name in ({TINY!r}, "log-mel"):
    print(identify(Stream(name, 4), ExtractSettings(), pathlib.Path(sys.argv[1])).key)
print("torch" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True)
    assert output.stdout.split() == [*keys, "False"]


@pytest.fixture
def large_encoder(tmp_path):
    """One that takes 384 pixels; and a video whose stripes, a pixel wide at that size, do not survive 360."""
    write_tiny_encoder("siglip", tmp_path / "encoder")
    settings = json.loads((file := tmp_path / "encoder" / "preprocessor_config.json").read_text())
    file.write_text(json.dumps(settings | {"size": {"shortest_edge": 384}, "do_center_crop": True, "crop_size": 32}))
    frame = np.zeros((384, 384, 3), np.uint8)
    frame[::2] = 255
    write_film(video := tmp_path / "a.mp4", [[frame]], size=(384, 384))
    return Stream(f"hf:{tmp_path / 'encoder'}", 1), {"a": video}


def features_by(planned, stream, cache):
    for group in planned.groups:
        extract_group(group, ExtractSettings(), cache)
    return open_features(manifest(planned, stream, cache), cache)["a"]


def test_an_encoder_of_384_pixels_gets_them_and_an_older_model_keeps_its_360(large_encoder, tmp_path):
    (stream, videos), settings = large_encoder, ExtractSettings(device="cpu")
    sharp = identify(stream, settings, tmp_path)
    blurred = replace(sharp, preprocessing=sharp.preprocessing.removeprefix("decoded at 384; "))
    network, pictures = load_network(sharp, settings, tmp_path), Pictures(scan_video(videos["a"]))
    expected = {side: network.run(network.prepare(pictures.frame(0, side)[None])[None]) for side in (360, 384)}
    assert not np.allclose(expected[360], expected[384], atol=1e-2)

    for_its_model = plan(videos, [stream], settings, tmp_path, preferred=[blurred])
    np.testing.assert_allclose(features_by(for_its_model, stream, tmp_path), expected[360], atol=1e-5)
    for_a_new_one = plan(videos, [stream], settings, tmp_path)
    np.testing.assert_allclose(features_by(for_a_new_one, stream, tmp_path), expected[384], atol=1e-5)
    videos["b"] = write_video(tmp_path / "b.mp4")
    growing = plan(videos, [stream], settings, tmp_path, preferred=[blurred])
    assert (growing.identities[stream], growing.cached) == (blurred, 1)


@pytest.mark.parametrize(
    ("prefix", "resize", "blurred"),
    [
        ("", "360", False),
        ("", "384", True),
        ("", "(224, 448)", True),
        ("", "(224, 224)", False),
        ("decoded at 448; ", "(224, 448)", False),
        ("3 frames at 3 a second; decoded at 384; ", "384", False),
    ],
)
def test_stored_features_are_blurred_if_their_frames_were_smaller_than_the_network_takes(prefix, resize, blurred):
    rest = "crop=(400, 400), mean=(0.485, 0.456, 0.406), std=(1, 1, 1), interpolation='bicubic', bgr=False)"
    assert is_blurred(Identity(TINY, 4, "abc", f"{prefix}Pixels(resize={resize}, {rest}", 1)) == blurred
