"""What the flows leave, and what they refuse."""

import csv
import json
import shutil

import pytest
from filelock import FileLock

from reelcap.data.errors import InputError
from reelcap.flows import main
from reelcap.flows.sweep import sweep
from reelcap.pipeline.features import networks
from reelcap.pipeline.settings.loading import load_settings
from tests.support.odd_videos import write_cut_off


def metrics(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def test_a_run_leaves_its_outputs_and_learns_what_only_sound_tells(tiny):
    predictions = json.loads((tiny.out / "predictions.json").read_bytes())
    assert [(p["image_id"], p["caption"].split()[-1].rstrip(".")) for p in predictions] == [
        ("clip10", "silence"),
        ("clip11", "loudly"),
    ]
    assert {"BLEU-1", "BLEU-4", "ROUGE-L", "CIDEr"} < metrics(tiny.out)["val"].keys()
    assert metrics(tiny.out)["videos"]["test"] == {"expected": 2, "scored": 2, "missing": 0, "failed": 0}
    assert metrics(tiny.out)["tokenizer"] == "Reelcap (Python)"
    assert load_settings(tiny.out / "config.toml") == load_settings(tiny.preset)
    assert predictions[1]["caption"] in (tiny.out / "report.html").read_text()


def test_tensorboard_gets_every_epoch(tiny):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logged = EventAccumulator(str(tiny.out / "tensorboard" / "step1")).Reload().Scalars("loss")
    epochs = json.loads((tiny.out / "history.json").read_bytes())["epochs"]
    assert [event.value for event in logged] == pytest.approx([epoch["loss"] for epoch in epochs])


def test_other_settings_need_overwrite_which_spares_the_users_files(tiny):
    (tiny.out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"search\.beam was 5, and is now 2.*--overwrite"):
        tiny.run("search.beam=2")
    assert load_settings(tiny.out / "config.toml").search.beam == 5
    main.train(tiny.preset, [tiny.captions], tiny.videos, tiny.out, ["seed=1"], tiny.cache, overwrite=True)
    assert not (tiny.out / "metrics.json").exists()  # they were another model's scores
    assert (tiny.out / "notes.txt").read_text() == "mine"


def test_a_folder_that_is_not_a_run_or_is_in_use_is_refused(tiny):
    before = sorted(tiny.videos.iterdir())
    with pytest.raises(InputError, match="not a Reelcap run"):
        tiny.run(out=tiny.videos, overwrite=True)
    assert sorted(tiny.videos.iterdir()) == before
    with FileLock(tiny.out / ".reelcap-run.lock"), pytest.raises(InputError, match="another run"):
        tiny.run()


def test_failed_and_missing_videos_are_counted_up_to_the_limit(tiny):
    (tiny.videos / "clip11.mp4").write_bytes(b"")
    (tiny.videos / "clip00.mp4").unlink()
    with pytest.raises(InputError, match=r"(?s)1 of 2 test videos failed.*clip11\.mp4: .*empty"):
        tiny.run()
    tiny.run("extract.max_failed=0.5")
    assert metrics(tiny.out)["videos"]["test"] == {"expected": 2, "scored": 1, "missing": 0, "failed": 1}
    assert metrics(tiny.out)["videos"]["train"] == {"expected": 8, "scored": 7, "missing": 1, "failed": 0}
    assert list(metrics(tiny.out)["failed"]) == ["clip11"]


def test_a_pilot_runs_scores_say_that_it_is_one(tiny):
    tiny.run("limit=6", "train.epochs=1", overwrite=True)
    assert metrics(tiny.out)["videos"]["train"]["scored"] == 4
    notes = metrics(tiny.out)["notes"]
    assert [note for note in notes if " 6 " in note or "Limited" in note] == [
        "Limited to 8 of 12 videos: scores cover only these."
    ]
    assert sum("CIDEr means little" in note for note in notes) == 1
    report = (tiny.out / "report.html").read_text()
    assert report.count("Limited to 8 of 12 videos") == report.count("CIDEr means little") == 1


def test_missing_word_vectors_stop_the_run_before_extraction(tiny):
    shutil.rmtree(tiny.cache)
    with pytest.raises(InputError, match=r"nowhere\.txt: no such file"):
        tiny.run("words.vectors=nowhere.txt", overwrite=True)
    assert not (tiny.cache / "features").exists()


def test_train_then_evaluate_equals_end_to_end(tiny, tmp_path):
    run = main.train(tiny.preset, [tiny.captions], tiny.videos, tmp_path / "trained", cache=tiny.cache)
    main.evaluate(run, [tiny.captions], tiny.videos, tmp_path / "scored", cache=tmp_path / "other cache")
    assert metrics(tmp_path / "scored")["test"] == metrics(tiny.out)["test"]


def test_evaluate_takes_all_of_a_dataset_without_splits_and_never_replaces_the_run(tiny, tmp_path):
    (tmp_path / "plain.csv").write_text("video,caption\n" + "".join(f"clip{n:02},a clock ticks\n" for n in range(12)))
    main.evaluate(tiny.out, [tmp_path / "plain.csv"], tiny.videos, tmp_path / "scored", cache=tiny.cache)
    assert metrics(tmp_path / "scored")["videos"]["test"]["expected"] == 12
    with pytest.raises(InputError, match="holds a trained model"):
        main.evaluate(tiny.out, [tiny.captions], tiny.videos, tiny.out, cache=tiny.cache, overwrite=True)


@pytest.mark.slow
def test_a_sweep_shares_step_1_writes_its_tables_and_resumes(tiny, tmp_path):
    (tmp_path / "mix.toml").write_text("seeds = [0, 1]\n[curve]\nstep2.cross_entropy_weight = [0.3, 1.0]")

    def run():
        arguments = str(tmp_path / "mix.toml"), [tiny.captions], tiny.videos, tmp_path / "out", tiny.preset
        sweep(*arguments, overrides=["step2.epochs=1"], cache=tiny.cache)
        return {path: path.stat().st_mtime_ns for path in tiny.cache.glob("stages/*/stage.json")}

    first = run()
    assert [sum(path.parent.name.startswith(stage) for path in first) for stage in ("train", "step2")] == [2, 4]
    rows = list(csv.DictReader((tmp_path / "out" / "table.csv").read_text().splitlines()))
    assert [(row["step2.cross_entropy_weight"], bool(row["CIDEr gain"])) for row in rows] == [
        ("0.3", False),
        ("1.0", True),
    ]
    assert "2 val videos" in (tmp_path / "out" / "table.md").read_text()
    assert (tmp_path / "out" / "plot.png").read_bytes().startswith(b"\x89PNG")
    lost = next(path for path in first if path.parent.name.startswith("step2"))
    shutil.rmtree(lost.parent)
    assert [path for path, written in run().items() if written != first[path]] == [lost]


def test_each_stage_that_computes_names_its_device_and_precision(tiny, capfd, monkeypatch):
    monkeypatch.setattr(networks, "_loaded", {})
    tiny.run("steps=2", "train.epochs=1", "train.precision=bf16", overwrite=True)
    named = [line for line in capfd.readouterr().err.splitlines() if " on the CPU in " in line and "|" not in line]
    assert named == [
        "Running frame-difference on the CPU in fp32.",
        "Running log-mel on the CPU in fp32.",
        "Training on the CPU in bf16.",
        "Captioning on the CPU in fp32.",
    ]


@pytest.mark.prefect
def test_arguments_of_the_wrong_type_are_bad_input(tiny):
    with pytest.raises(InputError, match="redo"):
        tiny.run(redo="extrakt")


@pytest.mark.parametrize("test_rows", ["clip10,,test\nclip11,,test\n", ""], ids=["challenge", "absent"])
def test_a_test_split_needs_no_captions_and_may_be_absent(tiny, test_rows):
    kept = [line for line in tiny.captions.read_text().splitlines(keepends=True) if not line.endswith(",test\n")]
    tiny.captions.write_text("".join(kept).replace("video,caption", "film,words") + test_rows)
    results = tiny.run(overwrite=True, video_field="film", caption_field="words")[""]
    assert list(results.scores) == ["val"]
    predictions = json.loads((tiny.out / "predictions.json").read_bytes())
    assert [one["image_id"] for one in predictions if one["caption"]] == ["clip10", "clip11"] * bool(test_rows)
    said = "predicted and not scored" if test_rows else "There is no test split"
    assert said in (tiny.out / "metrics.json").read_text()
    assert said in (tiny.out / "report.html").read_text()


def test_a_run_says_which_recordings_were_cut_off(tiny):
    write_cut_off(tiny.videos / "clip11.mp4")
    tiny.run(overwrite=True)
    assert f"cut off, read as far as they go (1): {tiny.videos / 'clip11.mp4'}." in " ".join(metrics(tiny.out)["notes"])
