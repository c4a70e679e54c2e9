"""The pretrained files on which a captioner or a back end builds: in the user's folder, else in the cache."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.extractors.sharded import SHARD_INDEX, WHOLE, shards
from reelcap.extractors.spec import HubFiles
from reelcap.models.registry import CAPTIONERS
from reelcap.models.spec import Pretrained
from reelcap.pipeline.settings.backends import BACKENDS
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.errors import as_input_errors
from reelcap.pipeline.weights.locate import download_folder, own_folder, whole_checkpoint
from reelcap.pipeline.weights.record import Weights


def pretrained_weights(settings: Settings, cache: Path) -> Weights | None:
    """The folder of files that the captioner or back end `settings.model` builds on; None if it declares none."""
    model = settings.model
    backend = BACKENDS.get(model)
    if backend and backend.weights:
        return backend.weights(settings.model_config, cache)
    pretrained = _declared(settings)
    if not pretrained:
        return None
    named = settings.extract.weights.get(model)
    own_copy = Path(named).expanduser() if named else own_folder(pretrained.repo)
    folder = own_copy or download_folder(pretrained.repo, settings.extract, cache)
    naming = f"--set extract.weights.{model}=FOLDER"

    def find() -> Path | None:
        lacking = [path.name for path in _files(pretrained, folder) if not path.is_file()]
        if lacking and own_copy:
            fault = f"holds no {lacking[0]}, which {model} needs" if own_copy.is_dir() else "no such folder"
            raise InputError(f"{own_copy}: {fault}. Name its folder with {naming}.")
        return None if lacking else folder

    return Weights(
        name=pretrained.repo,
        location=folder,
        setting=f"extract.weights.{model}",
        otherwise=f"or name its folder with {naming}",
        find=find,
        source=partial(_source, pretrained),
        revision=settings.extract.revisions.get(pretrained.repo),
        require_libraries=partial(_require_libraries, model, pretrained),
        after_download=lambda checkpoint: folder,
        files=partial(_files, pretrained),
    )


def obtain_pretrained(settings: Settings, cache: Path) -> Path | None:
    """The folder of the model's pretrained files, downloaded if need be; None for one that starts from nothing."""
    weights = pretrained_weights(settings, cache)
    return weights.obtain() if weights else None


def checked_pretrained(settings: Settings, cache: Path) -> Path | None:
    """The folder of the model's pretrained files, downloaded if need be, after its spec's `check` has looked inside."""
    folder = obtain_pretrained(settings, cache)
    pretrained = _declared(settings)
    if folder and pretrained and pretrained.check:
        with as_input_errors():
            pretrained.check(folder)
    return folder


def lacks_pretrained(settings: Settings, cache: Path) -> bool:
    """Whether the model builds on pretrained files, and they are not all on this machine."""
    weights = pretrained_weights(settings, cache)
    return weights is not None and not weights.find()


def _declared(settings: Settings) -> Pretrained | None:
    """What the `pretrained` of the model's spec gives, if it has one."""
    spec = CAPTIONERS.get(settings.model) or BACKENDS[settings.model]
    return spec.pretrained(settings.model_config) if spec.pretrained else None


def _require_libraries(model: str, pretrained: Pretrained) -> None:
    if lacking := [library for library in pretrained.libraries if not find_spec(library)]:
        advice = "Run:" if plugin_of(model) else "Install Reelcap's `encoders` extra, or:"
        raise InputError(f"{model} needs {' and '.join(lacking)}. {advice} pip install {' '.join(lacking)}")


def _source(pretrained: Pretrained) -> HubFiles:
    """The files on the hub, in an order in which the weights come last."""

    def check(arrived: Path) -> None:
        if pretrained.check_config and arrived.match(pretrained.files[0]):
            pretrained.check_config(arrived)

    *small_files, last = sorted(pretrained.files, key=lambda file: file == WHOLE)
    checkpoints = (WHOLE, SHARD_INDEX) if last == WHOLE else (last,)
    return HubFiles(repo=pretrained.repo, checkpoints=checkpoints, configs=tuple(small_files), check=check)


def _files(pretrained: Pretrained, folder: Path) -> list[Path]:
    """The paths of the declared files in `folder`. An index with its shards may stand for `model.safetensors`."""
    paths = []
    for file in pretrained.files:
        checkpoint = whole_checkpoint(folder) if file == WHOLE else None
        paths.append(checkpoint or folder / file)
    return [*paths, *(shard for path in paths for shard in shards(path))]
