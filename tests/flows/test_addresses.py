"""An address is refused wherever it cannot be used, and nothing is created. test_bucket.py has those that can."""

import inspect
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

import reelcap
from reelcap.data.addresses import location
from reelcap.data.errors import InputError
from reelcap.data.paths import local
from reelcap.flows import tasks
from reelcap.flows.cli.app import app, main
from reelcap.flows.deployments import FLOWS
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.inputs import Inputs
from tests.support.commands import command

ADDRESS = "s3://bucket/x"
UNREAD = "https://host/x"
"""An address of a kind that no option takes."""
REFUSAL = "an address, where a local path is needed"
NOT_PATHS = {
    *("overrides", "video_field", "caption_field", "language", "prompt", "category", "server", "queries"),
    "shard",
    *("features", "stream", "key"),  # names in the store
    "host",  # at which the server listens
}


@pytest.fixture(autouse=True)
def empty(tmp_path, monkeypatch):
    """The working directory, which holds the default folders too."""
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    monkeypatch.setenv("REELCAP_RUNS", "runs")
    yield folder
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "address",
    [
        *("s3://bucket/x", "S3://bucket", "gs://b/x", "https://host/a.mp4?t=1", "file:///tmp/x", "abfss://c@a/x"),
        *("s3://", "unheard-of+v2://x", "simplecache::s3://b/x", " s3://b", "me@host:/data"),
        *map(Path, ("s3://bucket/x", "gs://b", "https://host/a.mp4", "file:///tmp/x", "hf://datasets/x", "s3://")),
    ],
    ids=repr,
)
def test_addresses(address):
    for given in (address, ["fine", address], iter([address])):
        with pytest.raises(InputError, match=REFUSAL):
            local(given)


@pytest.mark.parametrize("name", ["take:2.mp4", "12:30/a", "notes:/a", "s3:bucket", "a/s3://b", "/x/s3:/b", "s3", ""])
def test_local_names(name):
    assert (local(name), local(Path(name)), local(iter([name]))) == (name, Path(name), [name])


@pytest.mark.parametrize("given", ["s3://lab/a b", "S3://lab/a b/", Path("s3://lab/a b"), " s3://lab/a b"], ids=repr)
def test_the_spellings_of_one_address(given):
    assert location(given) == "s3://lab/a b"


@pytest.mark.parametrize("address", ["s3://", "s3:///a", "s3://lab/../a", "s3://lab//a", "gs://lab/./a"])
def test_an_address_that_cannot_be_a_path_is_refused(address):
    with pytest.raises(InputError, match="no empty part"):
        command("dataset", "--captions", address)


@pytest.mark.parametrize("address", ["s3://me:hunter2@lab/a", "s3://me:hunter2/b@lab", "az://lab/a?sig=hunter2"])
def test_credentials_in_an_address_are_refused_before_anything_records_them(address):
    for call in [
        lambda: command("dataset", "--captions", address),
        lambda: reelcap.end_to_end("demo", ["captions.csv", address]),
        lambda: reelcap.extract("demo", "videos", remote_cache=address),
        lambda: reelcap.load(address),
        lambda: load_settings("demo", f'train.start_from="{address}"'),
    ]:
        with pytest.raises(InputError, match="Credentials and the endpoint come from the environment") as refusal:
            call()
        assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    def without_s3fs(*arguments, **options):
        raise ImportError("Install s3fs to access S3")

    monkeypatch.setattr("fsspec.filesystem", without_s3fs)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "of this test alone")  # so that no earlier connection is used
    with pytest.raises(InputError, match=re.escape("pip install '.[s3]'")):
        command("dataset", "--captions", ADDRESS)


def test_a_key_that_would_leave_its_folder_is_passed_over_with_a_note(monkeypatch, tmp_path):
    """SeaweedFS keeps no such keys, as S3 does, so the listing is made up."""
    names = ["a.mp4", "../b.mp4", "c//d.mp4", "/e.mp4", "f/", "g", "g/h.mp4"]
    entries = {name: {"name": f"bucket/x/{name}", "type": "file", "size": 0, "ETag": "1"} for name in names}
    store = SimpleNamespace(find=lambda *_, detail: entries, _strip_protocol=lambda address: "bucket/x")
    monkeypatch.setattr(bucket, "_store", lambda address: store)
    listing = Inputs(tmp_path).videos(location(ADDRESS))
    assert [file.address for file in listing.remote.values()] == [f"{ADDRESS}/a.mp4", f"{ADDRESS}/g/h.mp4"]
    (note,) = listing.notes()
    assert note.endswith("passed over (3): ../b.mp4, c//d.mp4, /e.mp4.")


def test_a_library_stays_local_and_says_so():
    for arguments in ([ADDRESS], ["pretrained", ADDRESS], [ADDRESS, ADDRESS], ["a.mp4", "--out", ADDRESS]):
        with pytest.raises(InputError, match="a library stays local"):
            command("caption", *arguments)


def test_a_remote_cache_is_neither_a_folder_nor_the_hub():
    for value, message in [("shared", "A shared folder is a --cache"), ("hf://me/cache", "only reads from the hub")]:
        with pytest.raises(InputError, match=message):
            command("dataset", "--captions", "captions.csv", "--remote-cache", value)


def commands(group, words=()):
    for name, one in group.commands.items():
        yield (*words, name), one
        if hasattr(one, "commands"):
            yield from commands(one, (*words, name))


def test_every_path_of_every_command():
    """A new option that takes text fails here, until it refuses an address or is listed as no path."""
    tried = 0
    for words, one in commands(typer.main.get_command(app)):
        types = inspect.get_annotations(inspect.unwrap(one.callback), eval_str=True)
        for parameter in one.params:
            is_text = re.search(r"\b(str|Path)\b", repr(types[parameter.name]).partition("<typer")[0])
            if not is_text or parameter.name in NOT_PATHS or parameter.opts in (["--name"], ["--model"]):
                continue
            arguments = []
            for other in one.params:
                if other is parameter or other.required:
                    value = "unheard-of://x" if other is parameter else "sbat-n"
                    arguments += [other.opts[0], value] if other.param_type_name == "option" else [value]
            with pytest.raises(InputError, match=f"unheard-of://x: {REFUSAL}"):
                command(*words, *arguments)
            tried += 1
    assert tried > 60


def test_the_status_is_2_and_the_message_says_how_to_mount_or_copy(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["reelcap", "demo", f"--out={ADDRESS}"])
    with pytest.raises(SystemExit) as end:
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert end.value.code == 2 and line.startswith(f"--out {ADDRESS}: {REFUSAL}. Mount") and "copy the files" in line


@pytest.mark.prefect
@pytest.mark.parametrize("flow", FLOWS, ids=lambda flow: flow.name)
def test_every_path_of_every_flow(flow, dataset):
    usable = {"preset": "demo", "sweep": "sbat-n", "run": None, "captions": dataset.captions, "videos": dataset.videos}
    parameters = inspect.signature(flow.fn).parameters
    usable = {name: value for name, value in usable.items() if name in parameters}
    for name in parameters.keys() & {*usable, "out", "cache", "plugins", "remote_cache"}:
        with pytest.raises(InputError, match=REFUSAL):
            flow(**usable | {name: Path(UNREAD)})
        if name not in ("preset", "sweep"):
            with pytest.raises(InputError, match=f"{name} {UNREAD}: {REFUSAL}"):
                flow.validate_parameters(usable | {name: UNREAD})  # as for a deployment's run
    with pytest.raises(InputError, match=REFUSAL):
        flow(**usable, overrides=f"extract.weights.c3d={ADDRESS}")


def test_the_python_interface(first_run, tmp_path):
    run, clip, said = first_run / "out", first_run / "videos/clip00.mp4", {"a": "a dog"}
    model = reelcap.load(run, cache=tmp_path / "cache")
    for call in [
        lambda address: reelcap.load(address),
        lambda address: reelcap.load(run, cache=address),
        lambda address: reelcap.load(run, plugins=address),
        lambda address: reelcap.load_plugins([address]),
        lambda address: model.caption([clip, address]),
        lambda address: model.features(address),
        lambda address: next(model.results(clip, explain_to=address)),
        lambda address: reelcap.score(address, said),
        lambda address: reelcap.score(said, [address]),
        lambda address: reelcap.compare(said, address, said),
        lambda address: load_settings(address),
        lambda address: tasks.check_dataset(address, None, "cache"),
        lambda address: tasks.save_model(None, [], address, "cache"),
        lambda address: tasks.train(None, None, cache=address),
    ]:
        for address in (UNREAD, Path(UNREAD)):
            with pytest.raises(InputError, match=REFUSAL):
                call(address)
    assert reelcap.score({"https://host/a": "file: a dog"}, {"https://host/a": "a dog"}, meteor=False)["scored"] == 1


@pytest.mark.parametrize(
    ("variable", "value", "commands"),
    [
        ("REELCAP_CACHE", ADDRESS, ["demo", "cache", "serve"]),
        ("REELCAP_RUNS", ADDRESS, ["serve"]),
        ("REELCAP_PLUGINS", ADDRESS, ["demo", "doctor", "serve"]),
        ("REELCAP_PLUGINS", f"mine.py:{ADDRESS}:other.py", ["doctor"]),
    ],
)
def test_the_variables(variable, value, commands, monkeypatch):
    monkeypatch.setenv("REELCAP_PLUGINS", "")  # which `serve` sets
    monkeypatch.setenv(variable, value)
    for name in commands:
        with pytest.raises(InputError, match=f"{variable} {ADDRESS}: {REFUSAL}"):
            command(name)


@pytest.mark.parametrize(
    "setting",
    [
        *(f'{key}="{ADDRESS}"' for key in ("words.vectors", "words.category_vectors")),
        *(f'{key}="{ADDRESS}"' for key in ("extract.weights.log-mel", "smolvlm.checkpoint", "streams.image")),
        f'streams.image="hf:{ADDRESS}"',
    ],
)
def test_the_settings(setting, tmp_path):
    base = 'base = "pretrained"' if "smolvlm" in setting else 'streams.sound = "log-mel"'
    (tmp_path / "mine.toml").write_text(f"{base}\n{setting}")
    for arguments in (["demo", setting], [tmp_path / "mine.toml"]):
        with pytest.raises(InputError, match=f"{setting.partition('=')[0]} = .*{ADDRESS}: {REFUSAL}"):
            load_settings(*arguments)


def test_a_runs_settings_open_with_an_address_for_a_network_that_it_did_not_use(tmp_path):
    (stored := tmp_path / "config.toml").write_text(f'base = "demo"\nextract.weights.c3d = "{ADDRESS}"')
    assert load_settings(stored).extract.weights == {"c3d": ADDRESS}
    with pytest.raises(InputError, match=REFUSAL):
        load_settings(stored, "streams.motion=c3d")


def test_local_names_with_colons_are_read_and_written(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(dataset.videos / "clip00.mp4", "take:2.mp4")
    for out in ("12:30", "notes:/a", "./s3:/bucket"):
        assert command("frames", "take:2.mp4", "--steps", 1, "--out", out).exit_code == 0
        assert (tmp_path / out / "000.png").is_file()
    with pytest.raises(InputError, match=REFUSAL):  # although there is now a folder called s3:
        command("frames", "take:2.mp4", "--out", ADDRESS)
    assert load_settings("demo", f"streams.image=hf:{tmp_path}").streams["image"] == f"hf:{tmp_path}"
