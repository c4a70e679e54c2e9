"""Each stage starts from what release b20428d stored, so that a change to one leaves the others' pins alone."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from reelcap.data.atomic import write_json
from reelcap.data.datasets.dataset import Clip, load_dataset
from reelcap.data.digests import file_digest
from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from reelcap.data.video.grid import Scenes
from reelcap.data.video.kinds import video_kinds
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.registry import SPECS, spec
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.captioning import request as captioning
from reelcap.pipeline.captioning.driver import forget_model
from reelcap.pipeline.features import importing
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.samplings import sampling
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.model_folder.card import CARD
from reelcap.pipeline.model_folder.identity import model_as_output
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.folders import CAPTIONS, SEAL
from reelcap.pipeline.storage.sealed import Stage
from tests.support.commands import each_video, request_for
from tests.support.network_inputs import blocky_frames, load
from tests.support.videos import panning, write_film

RELEASE = Path(__file__).parents[1] / "release/b20428d"
FIRST_PHASES = {"sbat": "train-3b7d9c3d70aae455455473d2", "tdam": "train-5309bf78eed81d9230799f26"}
OTHER_CPUS = {"rel": 2e-3, "abs": 2e-3}
each_model = pytest.mark.parametrize("model", FIRST_PHASES)


@pytest.fixture
def given(tmp_path, monkeypatch, no_java_path):
    monkeypatch.setenv("PATH", no_java_path)
    cache = tmp_path / "cache"
    shutil.copytree(RELEASE / "cache/features", cache / "features")
    dataset = load_dataset([RELEASE / "captions.csv"], RELEASE / "clips")
    keys = {clip.id: file_digest(clip.path) for clip in dataset.clips.values()}
    manifests = [Manifest(identity, Store(cache, identity).width, keys) for identity in stored_identities(cache)]
    return SimpleNamespace(cache=cache, corpus=Corpus(dataset, manifests, {}))


def settings_of(model, *overrides):
    return load_settings(RELEASE / f"runs/{model}/config.toml", overrides)


def contents(output):
    """Its JSON files whole, and each array's shape and size. Digests differ between processors, and are left out."""
    found = {}
    for path in sorted(output.folder.glob("[!.]*")):
        if path.suffix == ".safetensors":
            arrays = sorted(load_file(path).items())
            # A bias that has no effect gets only rounding errors for gradients, which Adam makes large.
            found[path.name] = {name: [array.shape, size(array)] for name, array in arrays if not name.endswith("bias")}
        elif path.name != SEAL:
            found[path.name] = json.loads(path.read_bytes()) if path.suffix == ".json" else None
    for name in ("files", "checksum", "unsaved_digest"):
        found.get(CARD, {}).pop(name, None)
    return found


def size(array):
    return float(np.sqrt(np.square(array.astype(float)).mean())) if array.size else 0.0


def in_stages(name, model=""):
    own = f", or that in models/{model}/spec.py if the captioner itself changed" if model else ""
    return f'Raise the version after "{name}" in pipeline/runs/stages.py{own}'


@each_model
def test_train(pin, given, model):
    arguments = settings_of(model, "train.epochs=2"), given.corpus, given.cache
    version = stages.train_stage(*arguments).version, CAPTIONERS[model].version
    pin(version, contents(stages.train(*arguments)), in_stages("train", model), **OTHER_CPUS)


@each_model
def test_step2(pin, given, model):
    first = Stage(
        shutil.copytree(RELEASE / "cache/stages" / FIRST_PHASES[model], given.cache / "stages/first")
    ).output()
    arguments = settings_of(model), given.corpus, first, given.cache
    version = stages.step2_stage(*arguments).version, CAPTIONERS[model].version
    pin(version, contents(stages.step2(*arguments)), in_stages("step2", model), **OTHER_CPUS)


@each_model
def test_predict(pin, given, model):
    saved = model_as_output(RELEASE / "runs" / model, given.cache)
    arguments = settings_of(model), given.corpus, saved, ["val", "test"], given.cache
    version = stages.predict_stage(*arguments).version, CAPTIONERS[model].version
    pin(version, contents(stages.predict(*arguments)), in_stages("predict", model), **OTHER_CPUS)


def predictions(given, *splits):
    """Each clip gets the last caption of a training clip."""
    clips = given.corpus.clips
    captions = {
        split: {
            clip.id: {"caption": other.captions[-1]} for clip, other in zip(clips[split], clips["train"], strict=False)
        }
        for split in splits
    }
    (given.cache / "stages").mkdir(exist_ok=True)
    return Stage.of("predict", 0, given.cache, splits).run(lambda folder: write_json(folder / CAPTIONS, captions))


def test_score(pin, given):
    arguments = given.corpus, predictions(given, "val", "test"), given.cache
    pin(stages.score_stage(*arguments).version, contents(stages.score(*arguments)), in_stages("score"), rel=1e-4)


def test_score_trials(pin, given):
    arguments = given.corpus, [predictions(given, "val"), predictions(given, "test")], given.cache
    version = stages.score_trials_stage(*arguments).version
    pin(version, contents(stages.score_trials(*arguments)), in_stages("score-trials"), rel=1e-4)


@pytest.mark.parametrize("asked", [{"n_best": 3}, {"window_seconds": 1.2}, {"scenes": True}], ids=lambda one: min(one))
def test_caption(pin, tmp_path, asked):
    video = RELEASE / "clips/clip01.mp4"
    if cut := "n_best" not in asked:
        shots = [panning(seconds, seed) for seed, seconds in enumerate([2, 0.4, 1.6])]
        write_film(video := tmp_path / "film.mp4", shots, size=(128, 96))
    (done,) = each_video(request_for(RELEASE / "runs/sbat", tmp_path, **asked), [video])
    forget_model()
    # The film is encoded here, so only its cuts are the same everywhere.
    output = [
        [part.start_seconds, part.end_seconds, *([] if cut else map(asdict, part.candidates))] for part in done.parts
    ]
    advice = "Unless the decoder's pins fail too, raise VERSION in pipeline/captioning/request.py"
    versions = [captioning.VERSION]
    if "scenes" in asked:
        versions.append(Scenes.version)
        advice += " (or, if only the shots differ, Scenes.version in data/video/grid.py)"
    pin([*versions, *video_kinds(video)], output, advice, **OTHER_CPUS)


def test_import(pin, tmp_path):
    np.savez(tmp_path / "in.npz", **{"a.mp4": np.arange(14.0).reshape(7, 2), "b": [[1.0, 2], [3, 5], [0, 0]]})
    clips = [Clip("a@1-4", ("a",), "train", span=(1, 4), video="a", duration=10)]
    imported = importing.import_features([tmp_path / "in.npz"], "mine", [3], tmp_path, trim_padding=True, clips=clips)
    store = Store(tmp_path, imported.identities[0])
    output = {key: store.read(key).tolist() for key in store.places}
    pin(importing.VERSION, output, "Raise VERSION in pipeline/features/importing.py", rel=1e-4)


@pytest.mark.parametrize("name", [*SPECS, "resnet18", "hf:any", "smolvlm:any", "smolvlm:tiled:any"])
def test_extract(pin, tmp_path, name):
    """The moments that each looks at, and the features of those without weights.

    tests/extractors holds the other networks to plain implementations, and their identity covers their preprocessing.
    """
    its, output = spec(name), {}
    if its.kind != "sound":
        output["seconds"] = [[len(one), float(one[0]), float(one[-1])] for one in sampling(its, 3).seconds(2.0)]
        output["short_side"] = its.short_side
    if not its.files:
        network = load(name, tmp_path)
        if its.kind == "sound":
            inputs = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (1, 15_600)).astype(np.float32))
        else:  # at the network's own size, since block matching magnifies the rounding of a resize
            inputs = network.prepare(np.stack([np.roll(blocky_frames(1, 48, 48)[0], 2 * n, 1) for n in range(3)]))[None]
        output["features"] = network.run(inputs).tolist()
    pin(its.version, output, f"Raise the version of {name} in extractors/registry.py", **OTHER_CPUS)


def test_pixels(pin):
    plain = Pixels(resize=6, crop=(4, 4), mean=(0.1, 0.2, 0.3), std=(0.9, 1, 1.1))
    forms = [
        plain,
        replace(plain, resize=(5, 7), bgr=True, interpolation="bicubic"),
        replace(plain, resize=4, letterbox=True),
    ]
    output = [[repr(form), form.apply(torch.from_numpy(blocky_frames(1, 16, 32)))[0, 0].tolist()] for form in forms]
    version = {
        name: spec(name).version for name in [*SPECS, "resnet18", "hf:any", "smolvlm:any"] if spec(name).version != 1
    }
    pin(version, output, "Raise the version of each extractor that this touches in extractors/registry.py", abs=0.01)
