"""The pretrained files on which a captioner builds: in a folder that the user names, else fetched into the cache."""

from importlib.util import find_spec
from pathlib import Path

from reelcap.data.digests import file_digests
from reelcap.data.errors import InputError
from reelcap.extractors.sharded import SHARD_INDEX, WHOLE, shards
from reelcap.extractors.spec import HubFiles
from reelcap.models.registry import CAPTIONERS
from reelcap.models.spec import Pretrained
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.download import fetch
from reelcap.pipeline.weights.locate import as_input_errors, download_folder, own_folder, whole_checkpoint


def pretrained_of(settings: Settings) -> Pretrained | None:
    wanted = CAPTIONERS[settings.model].pretrained if settings.model in CAPTIONERS else None
    return wanted(settings.model_config) if wanted else None


def find_pretrained(settings: Settings, cache: Path) -> Path | None:
    """The folder, if all of its files are on this machine. Asks no server."""
    if not (wanted := pretrained_of(settings)):
        return None
    given = settings.extract.weights.get(settings.model)
    named = Path(given).expanduser() if given else own_folder(wanted.repo)
    folder = named or download_folder(wanted.repo, settings.extract, cache)
    lacking = [path.name for path in pretrained_files(wanted, folder) if not path.is_file()]
    if lacking and named:
        fault = f"holds no {lacking[0]}, which {settings.model} needs" if named.is_dir() else "no such folder"
        raise InputError(f"{named}: {fault}. Name its folder with --set extract.weights.{settings.model}=FOLDER.")
    return None if lacking else folder


def require_libraries(settings: Settings) -> None:
    wanted = pretrained_of(settings)
    if lacking := [name for name in (wanted.libraries if wanted else ()) if not find_spec(name)]:
        own = "Run: " if plugin_of(settings.model) else "Install Reelcap's `encoders` extra, or: "
        raise InputError(f"{settings.model} needs {' and '.join(lacking)}. {own}pip install {' '.join(lacking)}")


def obtain_pretrained(settings: Settings, cache: Path) -> Path | None:
    """The folder; None for a captioner that starts from nothing."""
    require_libraries(settings)
    if (wanted := pretrained_of(settings)) and not find_pretrained(settings, cache):
        otherwise = f"or name its folder with --set extract.weights.{settings.model}=FOLDER"
        folder = download_folder(wanted.repo, settings.extract, cache)
        with as_input_errors():
            fetch(pretrained_source(wanted), folder, otherwise, settings.extract.revisions.get(wanted.repo))
    return find_pretrained(settings, cache)


def checked_pretrained(settings: Settings, cache: Path) -> Path | None:
    """`obtain_pretrained`, with a look inside."""
    wanted, folder = pretrained_of(settings), obtain_pretrained(settings, cache)
    if wanted and wanted.check and folder:
        with as_input_errors():
            wanted.check(folder)
    return folder


def pretrained_digests(settings: Settings, cache: Path) -> list[str]:
    wanted, folder = pretrained_of(settings), obtain_pretrained(settings, cache)
    return sorted(file_digests(pretrained_files(wanted, folder), cache).values()) if wanted and folder else []


def pretrained_source(wanted: Pretrained) -> HubFiles:
    """The weights come last."""

    def check(path: Path) -> None:
        if wanted.check_config and path.match(wanted.files[0]):
            wanted.check_config(path)

    *first, last = sorted(wanted.files, key=lambda file: file == WHOLE)
    checkpoints = (WHOLE, SHARD_INDEX) if last == WHOLE else (last,)
    return HubFiles(repo=wanted.repo, checkpoints=checkpoints, configs=tuple(first), check=check)


def pretrained_files(wanted: Pretrained, folder: Path) -> list[Path]:
    paths = [(file == WHOLE and whole_checkpoint(folder)) or folder / file for file in wanted.files]
    return [*paths, *(shard for path in paths for shard in shards(path))]
