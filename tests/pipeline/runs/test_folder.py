from types import SimpleNamespace

import pytest

from reelcap.data.atomic import write_text
from reelcap.data.errors import InputError
from reelcap.pipeline.model_folder.card import WEIGHTS
from reelcap.pipeline.runs.folder import claimed, run_files
from reelcap.pipeline.runs.publish import publish_model
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.sealed import Output


def run(out, seed, outputs, fails=False, **more):
    with claimed(out, {"seed": seed, **more}, outputs, overwrite=True) as folder:
        for name in outputs:
            folder.write(out / name, str(seed).encode())
        if fails:
            raise KeyboardInterrupt


def files(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*") if path.is_file()}


def test_overwrite_spares_a_users_file_that_has_an_outputs_name(tmp_path):
    run(tmp_path, 1, ["metrics.json"])
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(InputError, match=r"table\.csv: no run wrote this"):
        run(tmp_path, 2, ["table.csv"])
    assert files(tmp_path) == {"metrics.json": "1", "table.csv": "mine"}


def test_what_a_stopped_run_wrote_is_the_next_ones_to_replace_or_clear(tmp_path):
    run(tmp_path, 1, ["a"])
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, 2, ["b", "c"], fails=True)
    run(tmp_path, 3, ["b"])
    assert files(tmp_path) == {"b": "3"}


def test_fine_tuning_never_replaces_the_model_that_it_starts_from(tmp_path):
    run(tmp_path, 1, ["model"])
    with pytest.raises(InputError, match="to be fine-tuned"):
        run(tmp_path, 2, ["model"], **{"train.start_from": str(tmp_path.resolve() / "model")})
    assert files(tmp_path) == {"model": "1"}


@pytest.mark.parametrize(("weights", "kept"), [("old", True), ("new", False)])
def test_scores_never_stand_beside_another_model(tmp_path, weights, kept):
    out, stage = tmp_path / "out", tmp_path / "stage"
    with run_files(out) as folder:
        for path in (out / "model" / WEIGHTS, out / "metrics.json"):
            folder.write(path, b"old")
    write_text(stage / "history.json", "old")
    write_text(stage / WEIGHTS, weights)
    publish_model(load_settings("demo"), [Output(stage, "", 0)], SimpleNamespace(record=lambda *_: {}), out, tmp_path)
    assert (out / "metrics.json").exists() == kept


def test_a_file_that_cannot_be_written_is_named_as_the_user_knows_it(tmp_path):
    (tmp_path / "a.srt").mkdir()
    with pytest.raises(IsADirectoryError) as caught:
        write_text(tmp_path / "a.srt", "")
    assert caught.value.filename == str(tmp_path / "a.srt")
