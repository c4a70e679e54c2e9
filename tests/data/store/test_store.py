import json
import os
import shutil
from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest

from reelcap.data import digests
from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.data.store import store
from reelcap.data.store.identity import Identity, stored_identities
from reelcap.data.store.shards import DamagedShard, StoredVideo
from reelcap.data.store.store import Store
from reelcap.pipeline.storage.store_upkeep import list_store, prune_store, remove_features, verify_store

IDENTITY = Identity("hf:some/net", 4, "abc", "crop 224", 1)
ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180-2's example


def rows(*keys):
    return [StoredVideo(key, np.full((4, 64), ord(key[0]), np.float32), has_sound=key != "b") for key in keys]


@pytest.fixture
def shards(tmp_path):
    Store(tmp_path, IDENTITY).write(rows("a", "b"), "fp32")
    Store(tmp_path, IDENTITY).write(rows("视"), "fp16")
    return list(Store(tmp_path, IDENTITY).shards)


def flip_a_value(shard):
    content = bytearray(shard.read_bytes())
    content[content.index(np.full(8, ord("a"), np.float32).tobytes())] ^= 1
    shard.write_bytes(content)
    os.utime(shard, (1, 1))


def test_features_come_back_with_what_is_known_of_them(tmp_path, shards):
    stored = Store(tmp_path, IDENTITY)
    assert [stored.read(key)[3, 63] for key in "ab视"] == [97, 98, 0x89C6]
    assert (stored.width, stored.precisions, stored.soundless) == (64, ["fp16", "fp32"], {"b"})
    assert stored_identities(tmp_path) == [IDENTITY]


def test_every_field_of_an_identity_gives_another_folder():
    changed = [replace(IDENTITY, **{name: value * 2 or True}) for name, value in asdict(IDENTITY).items()]
    assert len({identity.key for identity in [IDENTITY, *changed]}) == 10


def test_a_second_copy_does_not_change_what_is_read(tmp_path, shards):
    Store(tmp_path, IDENTITY).write([StoredVideo("a", np.zeros((4, 64)))], "fp32")
    assert Store(tmp_path, IDENTITY).read("a")[0, 0] == 97


def test_the_index_is_rebuilt_and_then_spares_opening_shards(tmp_path, shards, monkeypatch):
    shutil.rmtree(shards[0].parent / "index")
    assert len(Store(tmp_path, IDENTITY).places) == 3
    next((shards[0].parent / "index").iterdir()).write_text("{")
    assert len(Store(tmp_path, IDENTITY).places) == 3
    monkeypatch.setattr(h5py, "File", None)
    assert len(Store(tmp_path, IDENTITY).places) == 3


@pytest.mark.parametrize(
    "damage", [flip_a_value, lambda shard: os.truncate(shard, 900), lambda shard: os.truncate(shard, 0)]
)
def test_a_damaged_shard_is_set_aside_on_opening(tmp_path, shards, damage):
    damage(shards[0])
    assert list(Store(tmp_path, IDENTITY).places) == ["视"]
    assert shards[0].with_suffix(".damaged").exists()


@pytest.mark.parametrize("found_by", ["read", "verify"])
def test_damage_that_leaves_no_trace_in_the_file_times_is_found(tmp_path, monkeypatch, found_by):
    monkeypatch.setattr(store, "stamp", lambda path: [0])
    stored = Store(tmp_path, IDENTITY)
    stored.write(rows("a"), "fp32")
    (shard,) = stored.shards
    flip_a_value(shard)
    if found_by == "read":
        for _ in ("the first reader", "one that comes after it"):
            with pytest.raises(DamagedShard, match="Run again"):
                stored.read("a")
    else:
        assert verify_store(tmp_path) == [shard]
    assert "a" not in Store(tmp_path, IDENTITY)


def test_a_newer_format_is_refused_and_left_alone(tmp_path, shards):
    with h5py.File(shards[0], "r+") as shard:
        shard.attrs["format"] = 2
    os.utime(shards[0], (1, 1))
    with pytest.raises(InputError, match="Upgrade"):
        Store(tmp_path, IDENTITY).read("a")
    assert shards[0].exists()
    (shards[0].parent / "identity.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="Upgrade"):
        stored_identities(tmp_path)


def test_listing_pruning_and_removing(tmp_path, shards):
    flip_a_value(shards[0])
    abandoned, in_use = shards[0].with_name(".old.partial"), shards[0].with_name(".new.partial")
    abandoned.write_bytes(b"12345")
    os.utime(abandoned, (1, 1))
    in_use.touch()
    damaged_bytes = shards[0].stat().st_size
    (listed,) = list_store(tmp_path)
    assert (listed.identity, listed.videos, listed.shards, listed.damaged_shards) == (IDENTITY, 1, 1, 1)

    removed = prune_store(tmp_path)
    assert (removed.files, removed.size_bytes) == (2, damaged_bytes + 5)
    assert in_use.exists() and "视" in Store(tmp_path, IDENTITY)

    with pytest.raises(InputError, match="It holds hf:some/net"):
        remove_features(tmp_path, "c3d")
    assert remove_features(tmp_path, IDENTITY.name).size_bytes == listed.size_bytes - removed.size_bytes
    assert list_store(tmp_path) == []


def test_a_digest_is_remembered_until_the_file_changes_even_behind_its_old_time(tmp_path, monkeypatch):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"abc")
    assert file_digests([path, tmp_path / "absent", tmp_path], tmp_path / "cache") == {path: ABC}
    with monkeypatch.context() as patch:
        patch.setattr(digests, "hash_file", None)
        assert file_digests([path], tmp_path / "cache") == {path: ABC}
    before = path.stat()
    path.write_bytes(b"abd")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file_digests([path], tmp_path / "cache")[path] != ABC
