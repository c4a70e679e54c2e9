import sys

import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError


def test_a_parquet_table_is_read_without_its_videos_bytes(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [
        {"video": {"bytes": b"\xff", "path": "007.mp4"}, "start": 0.5, "end": 4, "captions": ["a", "b"], "jpg": b"\0"},
        {"video": {"bytes": b"\xff", "path": "8.mp4"}, "start": None, "end": None, "captions": ["é"], "jpg": None},
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "train.parquet")
    dataset = load_dataset([path], None)
    assert [(one.id, one.span, one.captions) for one in dataset.clips.values()] == [
        ("007", (0.5, 4), ("a", "b")),
        ("8", None, ("é",)),
    ]
    assert dataset.forms == {path: "Parquet table"}
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as a Parquet table"):
        load_dataset([path], None)


def test_without_pyarrow_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"a Parquet table, which needs pyarrow.*`parquet` extra"):
        load_dataset([tmp_path / "a.parquet"], None)
