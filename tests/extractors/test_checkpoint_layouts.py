import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.baselines.networks import plain_network
from reelcap.data.errors import InputError
from reelcap.extractors import c3d
from reelcap.extractors.checkpoint import Checkpoint, read_checkpoint
from reelcap.extractors.sharded import SEEDED_KEY
from reelcap.pipeline.features.build import build_extractor
from tests.support.checkpoints import c3d_shapes, inception_i3d_shapes, save, seeded, write_seeded
from tests.support.network_inputs import inputs_for, least_cosine, load

TINY = "test_resnet.r160_in1k"


@pytest.fixture(scope="module")
def tensors(tmp_path_factory):
    return {key: value.clone() for key, value in load_file(write_seeded(TINY, tmp_path_factory.mktemp("tiny"))).items()}


@pytest.mark.parametrize("style", ["piergiaj", "hassony2"])
def test_both_inception_i3d_key_styles_give_the_reference_features(tmp_path, style):
    assert len(inception_i3d_shapes(style)) == 287
    network = build_extractor("i3d-inception", save(seeded(inception_i3d_shapes(style)), tmp_path / "i3d.pt")).extractor
    # Odd lengths, where SAME differs from both symmetric padding and padding as if lengths were even.
    windows = torch.randn(1, 21, 3, 45, 70, generator=torch.Generator().manual_seed(0))
    expected = plain_network("i3d-inception", seeded(inception_i3d_shapes("piergiaj")))(windows)
    torch.testing.assert_close(network(windows), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("layout", "prefix", "first_pixel"),
    [
        ("mmaction2", "", [200 - 104, 100 - 117, 50 - 128]),
        ("mmaction2", "backbone.", [200 - 104, 100 - 117, 50 - 128]),
        ("DavideA", "", [50 - 90.25, 100 - 97.66, 200 - 101.41]),
        ("jfzhang95", "", [50 - 90, 100 - 98, 200 - 102]),
    ],
)
def test_each_c3d_layout_fills_the_layers_in_order_and_brings_its_preprocessing(layout, prefix, first_pixel):
    shapes = c3d_shapes(layout).items()
    numbered = {prefix + key: torch.tensor(float(index)).expand(shape) for index, (key, shape) in enumerate(shapes)}
    network = c3d.build("c3d", Checkpoint(Path("c3d.pth"), numbered, seeded=True))
    assert [weights[(0,) * weights.ndim].item() for weights in network.parameters()] == list(range(18))
    orange = torch.tensor([200, 100, 50], dtype=torch.uint8).repeat(1, 60, 80, 1)
    assert network.prepare(orange)[0, :, 0, 0].tolist() == pytest.approx(first_pixel, abs=1e-3)


@pytest.mark.parametrize("form", ["flat", "legacy", "nested", "data parallel", "half", "no counters"])
def test_files_as_people_save_them_give_the_same_features(tmp_path, tensors, form):
    contents = {
        "nested": {"epoch": 3, "state_dict": tensors},
        "data parallel": {f"module.{key}": value for key, value in tensors.items()},
        "half": {key: value.half() for key, value in tensors.items()},
        "no counters": {key: value for key, value in tensors.items() if "num_batches" not in key},
    }.get(form, tensors)
    torch.save(contents, tmp_path / "weights.pth", _use_new_zipfile_serialization=form != "legacy")
    network = load(TINY, tmp_path, tmp_path / "weights.pth")
    inputs = inputs_for(network)
    assert least_cosine(network.run(inputs), plain_network(TINY, tensors)(inputs)) > 0.9999


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bn1.bias": None}, "1 missing, such as bn1.bias"),
        ({"layer9.weight": torch.ones(1)}, "1 unexpected, such as layer9.weight"),
        ({"bn1.bias": torch.ones(3)}, "1 misshapen, such as bn1.bias"),
    ],
)
def test_loading_is_strict(tmp_path, tensors, change, message):
    with pytest.raises(InputError, match=f"wrong.pth: not weights for {TINY}.*{message}"):
        build_extractor(TINY, save(tensors | change, tmp_path / "wrong.pth"))


def test_code_in_a_pickle_is_refused_and_not_run(tmp_path, tensors):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="could run code"):
        build_extractor(TINY, save(tensors | {"extra": MakesAFolder()}, tmp_path / "code.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"", "cut short"),
    ],
)
def test_a_bad_download_is_named_for_what_it_is(tmp_path, contents, message):
    (tmp_path / "weights.pth").write_bytes(contents)
    with pytest.raises(InputError, match=f"weights.pth: .*{message}"):
        build_extractor(TINY, tmp_path / "weights.pth")


def test_half_a_file_is_refused(tmp_path, tensors):
    for path in (write_seeded(TINY, tmp_path), save(tensors, tmp_path / "weights.pth")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match="cut short"):
            build_extractor(TINY, path)


def test_only_marked_weights_count_as_seeded(tmp_path, tensors):
    assert read_checkpoint(save(tensors, tmp_path / "marked.pth")).seeded
    unmarked = {key: value for key, value in tensors.items() if key != SEEDED_KEY}
    assert not read_checkpoint(save(unmarked, tmp_path / "unmarked.pth")).seeded


def test_loading_leaves_the_random_state_alone(tmp_path, tensors):
    before = torch.get_rng_state()
    load(TINY, tmp_path, save(tensors, tmp_path / "weights.pth"))
    np.testing.assert_array_equal(torch.get_rng_state(), before)
