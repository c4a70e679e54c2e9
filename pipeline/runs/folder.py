"""Which run a folder holds, so that no other run replaces it by mistake. `output_folder` guards its files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.atomic import PARTIAL_SUFFIX, require_folder, write_json
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.errors import InputError
from reelcap.data.mirrors import with_addresses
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


@dataclass(frozen=True)
class _Marker:
    """What a folder's marker says of the run that it holds."""

    identity: dict[str, object]
    outputs: list[str]
    """The files and folders that the run writes, relative to its folder."""

    def outputs_in(self, out: Path) -> set[str]:
        """Its outputs that the folder still has."""
        return {name for name in self.outputs if (out / name).exists()}


def run_identity(recipe: Recipe, dataset: Dataset) -> dict[str, object]:
    """What makes two runs the same run: the settings, the captions and the plug-ins' code, wherever their files are."""
    identity: dict[str, object] = {}
    for name, settings in recipe.items():
        prefix = f"{name}." if name else ""
        for key, value in keyed(dict(flatten(settings.as_tables()))).items():
            if not has_rule(key, Rule.SAME_RUN):
                identity[prefix + key] = with_addresses(value) if isinstance(value, str) else value
    clips = sorted((clip.id, clip.split, clip.captions) for clip in dataset.clips.values())
    identity["the dataset"] = f"{len(clips)} videos, digest {digest_of(clips)[:12]}"
    if plugins := {plugin.digest for settings in recipe.values() for plugin in settings.plugins}:
        identity["the plug-ins' digest"] = ", ".join(sorted(plugins))
    return identity


def reserve(out: Path) -> None:
    """Mark a new or empty folder as a run's, and refuse one that holds anything else."""
    if not _holds_a_run(out):
        _write_marker(out, {}, [])


def require_claimable(out: Path, identity: dict[str, object], overwrite: bool) -> None:
    """For a dry run: refuse a folder of other files, or of another run. Nothing is written."""
    if _holds_a_run(out) and not overwrite:
        earlier = _read_marker(out, overwrite)
        if earlier.outputs_in(out):
            _require_same(out, earlier.identity, identity)


def require_same_run(out: Path, identity: dict[str, object]) -> None:
    """Refuse a run that is not the one that the folder's marker names."""
    _require_same(out, _read_marker(out, overwrite=False).identity, identity)


def not_a_run(out: str | Path) -> InputError:
    return InputError(f"{out}: holds files and is not a Reelcap run, so it is left alone. Give a new or empty folder.")


def _holds_a_run(out: Path) -> bool:
    """True for a run's folder, and false for a new or empty one. Any other folder is refused."""
    require_folder(out)
    is_empty = all(path.name == LOCK or path.suffix == PARTIAL_SUFFIX for path in out.glob("*"))
    if not is_empty and not (out / RUN_MARKER).is_file():
        raise not_a_run(out)
    return not is_empty


@contextmanager
def run_files(out: Path, overwrite: bool = False) -> Iterator[OutputFolder]:
    """The guard on a run's folder, through which its files are written."""
    with output_folder(out, "run", overwrite) as folder:
        _adopt_unrecorded(out, folder)
        yield folder


def _adopt_unrecorded(out: Path, folder: OutputFolder) -> None:
    """Have the guard take a run's files for Reelcap's own, if a release that recorded no digests wrote them."""
    names = unrecorded_outputs(out)
    has_records = (folder.path / RUN_MARKER).exists() or (folder.path / LEDGER).exists()
    if (out / "model" / CARD).is_file() and not has_records:  # its tasks wrote them, with no flow
        names = sorted({*MODEL_OUTPUTS, *SCORE_OUTPUTS} - {PROVENANCE})
    for name in names:
        if ".." in Path(name).parts or Path(name).is_absolute():
            continue
        path = out / name
        if path.name == "model":
            folder.adopt([*model_files(path), path / CONFIG])
        elif path.name == TENSORBOARD:
            folder.adopt(path.glob("step[12]/events.out.tfevents.*"))
        else:
            folder.adopt([path])


@contextmanager
def claimed(out: Path, identity: dict[str, object], outputs: list[str], overwrite: bool) -> Iterator[OutputFolder]:
    """Hold `out` for a run that writes `outputs` there. An earlier run's are cleared only if this one succeeds."""
    reserve(out)
    with run_files(out, overwrite) as folder:
        earlier = _read_marker(out, overwrite)
        present = earlier.outputs_in(out)
        if _has_model(present) and not _has_model(outputs):
            raise InputError(f"{out}: holds a trained model, which only training may replace. Give another folder.")
        _require_nothing_lost(out, identity, set(outputs) - present)
        if present and not overwrite:
            _require_same(out, earlier.identity, identity)
        for path in (out / name for name in outputs):
            folder.require_replaceable(folder.files_under(path) if path.is_dir() else [path])
        _write_marker(out, earlier.identity if present else identity, {*present, *outputs})
        yield folder
        if present and earlier.identity != identity:
            folder.remove(file for name in present - set(outputs) for file in folder.files_under(out / name))
            _write_marker(out, identity, outputs)


def _write_marker(out: Path, identity: dict[str, object], outputs: Iterable[str]) -> None:
    marker = {"version": RUN_MARKER_VERSION, "settings": identity, "outputs": sorted(set(outputs))}
    write_json(out / RUN_MARKER, with_checksum(marker))


def _read_marker(out: Path, overwrite: bool) -> _Marker:
    """The folder's marker. A damaged one is refused, or with `overwrite` taken for some run with all the outputs."""
    try:
        marker = read_record(out / RUN_MARKER, RUN_MARKER_VERSION)
        return _Marker(dict(marker["settings"]), list(map(str, marker["outputs"])))
    except RECORD_ERRORS:
        if not overwrite:
            raise InputError(
                f"{out / RUN_MARKER}: damaged, so what run this folder holds is not known. Give another folder, or add "
                "--overwrite to replace the run."
            ) from None
        return _Marker({}, [*MODEL_OUTPUTS, *SCORE_OUTPUTS])


def _require_nothing_lost(out: Path, identity: dict[str, object], new_outputs: set[str]) -> None:
    """Refuse a run that would replace a file that no run wrote, or the very model that it fine-tunes."""
    for path in (out / name for name in sorted(new_outputs)):
        if path.exists() and not (path.name == TENSORBOARD and path.is_dir()):
            raise InputError(f"{path}: no run wrote this, and this one would replace it. Move it, or change --out.")
    for key, value in identity.items():
        if key.endswith("start_from") and value and Path(str(value)).is_relative_to(out.resolve()):
            raise InputError(f"{out}: holds the model to be fine-tuned, which would be lost. Give another --out.")


def _has_model(outputs: Iterable[str]) -> bool:
    return any(Path(name).name == "model" for name in outputs)


def _require_same(out: Path, earlier: dict[str, object], now: dict[str, object]) -> None:
    """Refuse a run whose identity differs from that of the run in `out`. `train.keep_captions` changes no caption."""
    for key in now | earlier:
        if earlier.get(key) != now.get(key) and not key.endswith("train.keep_captions"):
            raise InputError(
                f"{out}: holds a run with other settings ({key} was {earlier.get(key)!r}, and is now "
                f"{now.get(key)!r}). Give another folder, or add --overwrite to replace it."
            )
