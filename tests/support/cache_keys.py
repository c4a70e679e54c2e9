"""Prints, as JSON, every kind of key that is made from settings.

With `--added`, it first plays a later release, in which each table has gained a setting `novel`. It then also prints
the keys that result from changing that setting in each table. It runs in a copy of tests/release/b20428d.
"""

import dataclasses
import json
import sys
from pathlib import Path
from types import SimpleNamespace

RUN = "runs/sbat"
CACHE = Path("cache").absolute()
SERVER = "http://server.invalid/v1"  # which is never asked, since its model is named
RECORDS = {
    "sbat": "SbatConfig",
    "tdam": "TdamConfig",
    "inputs": "InputConfig",
    "words": "WordSettings",
    "train": "TrainSettings",
    "step2": "Step2Settings",
    "search": "SearchSettings",
    "scenes": "SceneSettings",
    "speech": "SpeechSettings",
    "vlm": "VlmSettings",
    "server": "ServerSettings",
}
OTHER_RECORDS = ("Settings", "ExtractSettings", "ScoreSettings", "MachineSettings", "SmolVlmConfig", "Scenes")


def add_a_setting_to_every_table():
    make_dataclass = dataclasses.dataclass

    def with_novel(record, **options):
        if record.__module__.startswith("reelcap.") and record.__name__ in (*RECORDS.values(), *OTHER_RECORDS):
            record.__annotations__["novel"] = int
            record.novel = novel_field(record)
        return make_dataclass(record, **options)

    def dataclass(record=None, **options):
        return with_novel(record, **options) if record else lambda record: with_novel(record, **options)

    dataclasses.dataclass = dataclass


def novel_field(record):
    if record.__module__.startswith("reelcap.pipeline."):
        from reelcap.pipeline.settings.rules import Rule, setting

        return setting(0, rules=Rule.ADDED)
    from reelcap.models.configs import added

    return added(0)


def model_files(name, kind):
    """Enough of a model of transformers for it to have a key."""
    folder = Path(name).absolute()
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": kind}))
    (folder / "tokenizer_config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(b"\x08" + bytes(7) + b"{}      ")
    return str(folder)


def with_novel_changed(settings, table):
    if table in settings.tables:
        return dataclasses.replace(settings, tables=settings.tables | {table: settings.tables[table] | {"novel": 1}})
    if hasattr(settings, table):
        return dataclasses.replace(settings, **{table: dataclasses.replace(getattr(settings, table), novel=1)})
    return settings


def run_keys(preset, changed_table):
    from reelcap.pipeline.runs.folder import run_identity
    from reelcap.pipeline.runs.stages import predict_stage, step2_stage, train_stage
    from reelcap.pipeline.settings.loading import load_settings
    from reelcap.pipeline.storage.sealed import Output, digest_of

    settings = with_novel_changed(load_settings(f"runs/{preset}/config.toml"), changed_table)
    corpus = SimpleNamespace(digests={"train": "a", "val": "b", "test": "c"}, manifests=[])
    model = Output(Path(RUN, "model"), "d", 1.0)
    return {
        f"{preset} train": train_stage(settings, corpus, CACHE).folder.name,
        f"{preset} step 2": step2_stage(settings, corpus, model, CACHE).folder.name,
        f"{preset} predict": predict_stage(settings, corpus, model, ["test"], CACHE).folder.name,
        f"{preset} run": digest_of(run_identity({"": settings}, SimpleNamespace(clips={})))[:24],
    }


def caption_keys(changed_table):
    from reelcap.pipeline.captioning.backends.model import model_of
    from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
    from reelcap.pipeline.captioning.request import caption_request

    def request(choice, **options):
        folder, settings = model_and_settings(choice)
        return caption_request(model_of(folder, with_novel_changed(settings, changed_table), CACHE), **options)

    whisper = f"speech.checkpoint={model_files('whisper', 'whisper')}"
    return {
        "captions": request(Choice(RUN)).key,
        "captions of scenes": request(Choice(RUN), scenes=True).as_released.key,
        "captions of a vlm": request(Choice(model=model_files("vlm", "llava"))).key,
        "captions of a server": request(Choice(model="large", server=SERVER)).key,
        "speech": request(Choice(RUN, overrides=[whisper]), speech=True).transcriber.as_released.key,
    }


def all_keys(changed_table=""):
    return run_keys("sbat", changed_table) | run_keys("tdam", changed_table) | caption_keys(changed_table)


def check_the_card():
    """Raises unless the release's model still fits its own settings, as fine-tuning needs."""
    from reelcap.pipeline.model_folder.fine_tuning import require_like_start
    from reelcap.pipeline.settings.loading import load_settings

    require_like_start(load_settings(f"{RUN}/config.toml", f"train.start_from={RUN}"))


if __name__ == "__main__":
    changed_tables = []
    if "--added" in sys.argv:
        add_a_setting_to_every_table()
        changed_tables = list(RECORDS)
    check_the_card()
    print(json.dumps({table: all_keys(table) for table in ["", *changed_tables]}))
