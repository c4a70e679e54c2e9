import json

from reelcap.data.errors import InputError
from tests.support.commands import command


def test_the_status_is_1_for_an_error_that_stops_training_and_0_for_warnings(dataset, tmp_path):
    captions = tmp_path / "captions.csv"
    check = ["dataset", "--captions", captions, "--videos", dataset.videos, "--cache", tmp_path / "cache"]

    captions.write_text(dataset.captions.read_text() + "absent,a video that has no file,train\n")
    result = command(*check, "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["missing"], found["errors"]) == (0, ["absent"], [])
    assert found["warnings"] and command(*check).exit_code == 0

    captions.write_text(dataset.captions.read_text() + "clip00,a video of train is tested too,test\n")
    result = command(*check, "--json")
    (error,) = json.loads(result.stdout)["errors"]
    assert result.exit_code == 1 and "clip00" in error
    result = command(*check)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, f"Stops training: {error}")


def test_long_captions_are_counted_against_the_limit_of_the_checked_settings_alone(tmp_path):
    captions = tmp_path / "captions.csv"
    long = " ".join(["word"] * 25)
    captions.write_text(f"video,caption,split\na,{long},train\nb,a cat,train\nc,a dog,val\nd,a cow,test\n")
    check = ["dataset", "--captions", captions, "--cache", tmp_path / "cache"]

    assert json.loads(command(*check, "--json").stdout)["cut"] == {}
    assert "cut" not in command(*check).stdout.replace(str(captions), "")
    assert json.loads(command(*check, "--preset", "tdam-msvd", "--json").stdout)["cut"] == {"20": 1}
    assert "1 of 2 training captions are cut at 20 words" in command(*check, "--preset", "tdam-msvd").stdout


def test_the_reported_caption_files_are_read_right(shared, tmp_path, monkeypatch):
    cases = json.loads((shared / "reported-inputs/expected.json").read_bytes())
    datasets = {name: one for name, one in cases.items() if "--json" in one.get("arguments", ())}
    for name, case in datasets.items():
        monkeypatch.chdir(shared / "reported-inputs" / name)
        try:
            said = command(*case["arguments"], "--cache", tmp_path).stdout
        except InputError as error:
            said = str(error)
        if "says" in case["right"]:
            assert case["right"]["says"] in said, name
        else:
            assert case["right"].items() <= json.loads(said).items(), name
    assert len(datasets) == 9
