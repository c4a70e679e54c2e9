"""Which run a folder holds, so that no other run replaces it by mistake. `output_folder` guards its files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reelcap.data.atomic import PARTIAL_SUFFIX, require_folder, write_json
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.errors import InputError
from reelcap.pipeline.model_folder.card import CARD, CONFIG, model_files
from reelcap.pipeline.settings.keys import flatten, has_rule, keyed
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.storage.folders import HISTORY, TENSORBOARD
from reelcap.pipeline.storage.output_folder import (
    LEDGER,
    LOCK,
    RUN_MARKER,
    RUN_MARKER_VERSION,
    OutputFolder,
    output_folder,
    unrecorded_outputs,
)
from reelcap.pipeline.storage.sealed import digest_of

PROVENANCE = "provenance.json"
MODEL_OUTPUTS = ("config.toml", "model", HISTORY, TENSORBOARD, PROVENANCE)
SCORE_OUTPUTS = ("predictions.json", "metrics.json", "report.html", PROVENANCE)


def run_identity(recipe: Recipe, dataset: Dataset) -> dict[str, object]:
    """What makes two runs the same run: the settings, the captions and the plug-ins' code, wherever their files are."""
    identity: dict[str, object] = {}
    for name, settings in recipe.items():
        prefix = f"{name}." if name else ""
        for key, value in keyed(dict(flatten(settings.as_tables()))).items():
            if not has_rule(key, Rule.SAME_RUN):
                identity[prefix + key] = value
    clips = sorted((clip.id, clip.split, clip.captions) for clip in dataset.clips.values())
    identity["the dataset"] = f"{len(clips)} videos, digest {digest_of(clips)[:12]}"
    if plugins := {plugin.digest for settings in recipe.values() for plugin in settings.plugins}:
        identity["the plug-ins' digest"] = ", ".join(sorted(plugins))
    return identity


def reserve(out: Path) -> None:
    """Mark a new or empty folder as a run's, and refuse one that holds anything else."""
    if not _holds_a_run(out):
        _mark(out, {}, [])


def require_claimable(out: Path, identity: dict[str, object], overwrite: bool) -> None:
    """For a dry run: refuse a folder of other files, or of another run. Nothing is written."""
    if _holds_a_run(out) and not overwrite:
        earlier = _earlier(out, overwrite)
        if any((out / name).exists() for name in earlier["outputs"]):
            _require_same(out, earlier["settings"], identity)


def _holds_a_run(out: Path) -> bool:
    require_folder(out)
    foreign = [path for path in out.glob("*") if path.name != LOCK and path.suffix != PARTIAL_SUFFIX]
    if foreign and not (out / RUN_MARKER).is_file():
        raise InputError(
            f"{out}: holds files and is not a Reelcap run, so it is left alone. Give a new or empty folder."
        )
    return bool(foreign)


@contextmanager
def run_files(out: Path, overwrite: bool = False) -> Iterator[OutputFolder]:
    """The guard on a run's folder. In one from a release that recorded no digests, the run's own names are ours."""
    with output_folder(out, "run", overwrite) as folder:
        names = unrecorded_outputs(out)
        if (out / "model" / CARD).is_file() and not any((folder.path / one).exists() for one in (RUN_MARKER, LEDGER)):
            names = sorted({*MODEL_OUTPUTS, *SCORE_OUTPUTS} - {PROVENANCE})  # which tasks wrote, with no flow
        for path in (out / name for name in names if ".." not in Path(name).parts and not Path(name).is_absolute()):
            if path.name == "model":
                folder.adopt([*model_files(path), path / CONFIG])
            else:
                folder.adopt(path.glob("step[12]/events.out.tfevents.*") if path.name == TENSORBOARD else [path])
        yield folder


@contextmanager
def claimed(out: Path, identity: dict[str, object], outputs: list[str], overwrite: bool) -> Iterator[OutputFolder]:
    """Hold `out` for a run that writes `outputs` there. An earlier run's are cleared only if this one succeeds."""
    reserve(out)
    with run_files(out, overwrite) as folder:
        earlier = _earlier(out, overwrite)
        left = {name for name in earlier["outputs"] if (out / name).exists()}
        if _has_model(left) and not _has_model(outputs):
            raise InputError(f"{out}: holds a trained model, which only training may replace. Give another folder.")
        _require_nothing_lost(out, identity, set(outputs) - left)
        if left and not overwrite:
            _require_same(out, earlier["settings"], identity)
        for path in (out / name for name in outputs):
            folder.require_replaceable(folder.files_under(path) if path.is_dir() else [path])
        _mark(out, earlier["settings"] if left else identity, {*left, *outputs})
        yield folder
        if left and earlier["settings"] != identity:
            folder.remove(file for name in left - set(outputs) for file in folder.files_under(out / name))
            _mark(out, identity, outputs)


def _mark(out: Path, identity: dict[str, object], outputs: Iterable[str]) -> None:
    marker = {"version": RUN_MARKER_VERSION, "settings": identity, "outputs": sorted(set(outputs))}
    write_json(out / RUN_MARKER, with_checksum(marker))


def _require_nothing_lost(out: Path, identity: dict[str, object], new_outputs: set[str]) -> None:
    for path in (out / name for name in sorted(new_outputs)):
        if path.exists() and not (path.name == TENSORBOARD and path.is_dir()):
            raise InputError(f"{path}: no run wrote this, and this one would replace it. Move it, or change --out.")
    for start in (Path(str(value)) for key, value in identity.items() if key.endswith("start_from") and value):
        if start.is_relative_to(out.resolve()):
            raise InputError(f"{out}: holds the model to be fine-tuned, which would be lost. Give another --out.")


def _has_model(outputs: Iterable[str]) -> bool:
    return any(Path(name).name == "model" for name in outputs)


def _earlier(out: Path, overwrite: bool) -> dict:
    try:
        earlier = read_record(out / RUN_MARKER, RUN_MARKER_VERSION)
        return {"settings": dict(earlier["settings"]), "outputs": list(map(str, earlier["outputs"]))}
    except RECORD_ERRORS:
        if not overwrite:
            raise InputError(
                f"{out / RUN_MARKER}: damaged, so what run this folder holds is not known. Give another folder, or add "
                "--overwrite to replace the run."
            ) from None
        return {"settings": {}, "outputs": [*MODEL_OUTPUTS, *SCORE_OUTPUTS]}


def _require_same(out: Path, earlier: dict[str, object], now: dict[str, object]) -> None:
    keys = (key for key in {**now, **earlier} if not key.endswith("train.keep_captions"))  # which changes no caption
    if changed := [key for key in keys if earlier.get(key) != now.get(key)]:
        key = changed[0]
        raise InputError(
            f"{out}: holds a run with other settings ({key} was {earlier.get(key)!r}, and is now {now.get(key)!r}). "
            "Give another folder, or add --overwrite to replace it."
        )
