"""Our reading of a shard's rows, held to the values and checksums that HDF5 wrote."""

import numpy as np
import pytest

from reelcap.data.store.rows import ShardRows
from reelcap.data.store.shards import DamagedShard, StoredVideo, write_shard


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (60, 4096), (1000, 3), (256, 33_000)])
def test_every_row_passes_hdf5s_own_checksum_and_no_changed_one_does(tmp_path, shape):
    chance, path, out = np.random.default_rng(0), tmp_path / "shard.h5", np.empty(shape, np.float32)
    ones_throughout = np.full(shape, -1, np.int32).view(np.float32)
    values = [chance.standard_normal(shape, np.float32), np.zeros(shape, np.float32), ones_throughout]
    write_shard(path, [StoredVideo(str(row), features) for row, features in enumerate(values)], "fp32")
    rows, whole = ShardRows.of(path), path.read_bytes()
    for row, expected in enumerate(values):
        rows.read_into(row, out)
        assert out.tobytes() == expected.tobytes()

    start = rows.offsets[0]
    swapped = whole[:start] + whole[start + 2 : start + 4] + whole[start : start + 2] + whole[start + 4 :]
    changed = [swapped, whole[: start + out.nbytes]]
    for place in start + chance.integers(out.nbytes + 4, size=4):
        changed.append(whole[:place] + bytes([whole[place] ^ 1 << chance.integers(8)]) + whole[place + 1 :])
    for content in changed:
        path.write_bytes(content)
        with pytest.raises(DamagedShard):
            ShardRows(path, shape, rows.offsets).read_into(0, out)
    for content in changed[:2]:
        path.write_bytes(content)
        with pytest.raises(DamagedShard):
            rows.read_into(0, out)  # though it passed before
