"""A changed byte in any file of a cache costs only time. In a run's folder it is refused by name, or does no harm."""

import json
import random
import shutil
from pathlib import Path

import pytest
import safetensors.torch

from reelcap.data.errors import InputError
from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from reelcap.pipeline.evaluation import predict
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.model_folder.saved_model import SavedModel
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.stage_upkeep import prune_stages, verify_stages
from reelcap.pipeline.storage.store_upkeep import list_store, remove_features, verify_store
from tests.support.commands import caption, captioned
from tests.support.tiny_dataset import corpus_of

RELEASED = Path(__file__).parents[1] / "release"


def damage(path, chance):
    """A letter or digit becomes the next, which often leaves JSON valid."""
    content = bytearray(path.read_bytes())
    places = [at for at, byte in enumerate(content[:50_000]) if bytes([byte]).isalnum() and byte not in b"9zZ"]
    if places:
        content[chance.choice(places)] += 1
        path.write_bytes(content)


def outputs(tiny):
    metrics = json.loads((tiny.out / "metrics.json").read_bytes())
    return (tiny.out / "predictions.json").read_text(), metrics["test"], metrics["baselines"]


@pytest.mark.parametrize(
    "patterns",
    [
        ["stages/*/stage.json", "features/*/index/*", "captions/*/*"],
        ["digests/*/*", "features/*/identity.json", "filmstrips/*/*"],
        ["stages/*/*", "features/*/*.h5", "tensorboard/*/*"],
        pytest.param(["records/*", "stages/*/.attempt", "stages/score-*/*"], marks=pytest.mark.prefect),
    ],
    ids=["seals", "records", "contents", "Prefect's records"],
)
def test_a_damaged_cache_gives_the_same_results(tiny, patterns):
    tiny.run()  # so that every record is of this copy
    before, said = outputs(tiny), caption(tiny.out, tiny.videos / "clip11.mp4", "--cache", tiny.cache).stdout
    chance = random.Random(0)
    for pattern in patterns:
        paths = sorted(tiny.cache.glob(pattern))
        assert paths, pattern
        for path in paths:
            damage(path, chance)
    checked = shutil.copytree(tiny.cache, tiny.cache.with_name("checked"))
    assert verify_store(checked) + verify_stages(checked)
    tiny.run()
    assert outputs(tiny) == before
    assert caption(tiny.out, tiny.videos / "clip11.mp4", "--cache", tiny.cache).stdout == said
    assert len(list_store(tiny.cache)) == 2


def test_no_changed_letter_of_a_seal_or_of_the_stores_records_is_believed(tiny):
    chance, (identity, _) = random.Random(1), stored_identities(tiny.cache)
    Store(tiny.cache, identity).retire({gone := next(iter(Store(tiny.cache, identity).places))})
    stage = stages.Stage(next(tiny.cache.glob("stages/train-*/")))
    output, store = stage.output(), Store(tiny.cache, identity)
    for path in [stage.folder / "stage.json", *store.folder.rglob("*.json")]:
        whole = path.read_bytes()
        for _ in range(60):
            damage(path, chance)
            assert stage.output() in (None, output)
            assert len({*stored_identities(tiny.cache), identity}) == 2
            places = Store(tiny.cache, identity).places
            assert places.items() <= store.places.items() and gone not in places
            path.write_bytes(whole)


def test_a_damaged_checkpoint_is_never_resumed(tiny, tmp_path):
    import torch

    from reelcap.pipeline.training import checkpoint

    chance, cpu = random.Random(2), torch.device("cpu")
    with checkpoint.Writer(file := tmp_path / "file", 0, cpu) as writer:
        writer.start({"model": torch.arange(99)})
    whole, numbers = file.read_bytes(), torch.arange(99).numpy().tobytes()
    assert checkpoint.restore(file, cpu)["model"].tolist() == list(range(99))
    for at in chance.sample(range(whole.index(numbers), whole.index(numbers) + len(numbers)), 150):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert checkpoint.restore(file, cpu) is None

    settings = load_settings(tiny.preset, ["seed=5"])
    corpus = corpus_of(settings, tiny.videos, tiny.captions, tiny.cache)
    (folder := stages.train_stage(settings, corpus, tiny.cache).folder).mkdir()
    (folder / "checkpoint.pt").write_bytes((tmp_path / "file").read_bytes()[:-30])
    assert len(stages.read(stages.train(settings, corpus, tiny.cache), "history.json")["epochs"]) == 8


@pytest.mark.slow
def test_each_damaged_file_of_a_model_is_refused_by_name(tiny):
    tiny.run("train.keep_captions=true", "train.epochs=1", overwrite=True)
    chance, files = random.Random(3), sorted(set((tiny.out / "model").iterdir()) - {tiny.out / "model/config.toml"})
    assert len(files) == 5
    for path in files:
        whole = path.read_bytes()
        for _ in range(20):
            damage(path, chance)
            with pytest.raises(InputError, match=path.name):
                caption(tiny.out, tiny.videos / "clip11.mp4", "--cache", tiny.cache)
            path.write_bytes(whole)
    files[-1].unlink()
    with pytest.raises(InputError, match=f"{files[-1].name}: missing"):
        captioned(tiny.out, [tiny.videos], cache=tiny.cache)


def test_a_damaged_marker_is_refused_by_name_until_the_run_is_overwritten(tiny):
    damage(tiny.out / ".reelcap-run.json", random.Random(4))
    with pytest.raises(InputError, match=r"\.reelcap-run\.json: damaged.*--overwrite"):
        tiny.run()
    assert tiny.run(overwrite=True)[""].scores


def test_a_model_without_digests_is_checked_for_zeroed_weights_and_a_foreign_vocabulary(tmp_path):
    import torch

    folder = shutil.copytree(next(RELEASED.glob("*/runs/sbat/model")), tmp_path / "model")
    assert not ModelCard.load(folder).files

    def load():
        return SavedModel.load(folder, load_settings(folder / "config.toml"), tmp_path, torch.device("cpu"))

    whole = (folder / "weights.safetensors").read_bytes()
    (folder / "weights.safetensors").write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    assert safetensors.torch.load_file(folder / "weights.safetensors")
    with pytest.raises(InputError, match=r"weights\.safetensors: damaged"):
        load()
    (folder / "weights.safetensors").write_bytes(whole)
    words = json.loads((folder / "vocabulary.json").read_bytes())
    (folder / "vocabulary.json").write_text(json.dumps(words | {"words": [*words["words"], "extra"]}))
    with pytest.raises(InputError, match=r"vocabulary\.json: has \d+ words"):
        load()


def test_pruning_spares_what_a_running_job_uses(tiny, monkeypatch):
    predict_splits, spared = predict.predict_splits, []

    def pruning_first(*arguments):
        spared.append(prune_stages(tiny.cache, older_than_seconds=0).spared)
        with pytest.raises(InputError, match="a running flow uses"):
            remove_features(tiny.cache, "log-mel")
        predict_splits(*arguments)

    monkeypatch.setattr(predict, "predict_splits", pruning_first)
    assert tiny.run("search.beam=2", overwrite=True)[""].scores
    assert spared == [2] and len(list(tiny.cache.glob("stages/*/"))) == 3
    prune_stages(tiny.cache, older_than_seconds=0)
    assert not list(tiny.cache.glob("stages/*/"))
