"""What a cache key must cover of a captioner: its saved files, its pretrained files, and the version of its code."""

from pathlib import Path

from reelcap.data.digests import file_digests
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.model_folder.card import model_files, model_folder, require_whole
from reelcap.pipeline.settings.plugins import install, plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.sealed import Output, digest_of
from reelcap.pipeline.weights.pretrained import pretrained_weights


def captioner_files(model: Path | None, settings: Settings, cache: Path) -> list[Path]:
    """The files of the saved `model`, if there is one, and the pretrained files on which its captioner builds."""
    install(settings.plugins)
    files = model_files(model) if model else []
    if pretrained := pretrained_weights(settings, cache):
        files += pretrained.files(pretrained.obtain())
    return files


def captioner_identity(settings: Settings, cache: Path) -> list[object]:
    """What a key must know of the captioner beyond its name: nothing for version 1 of one that is Reelcap's own.

    This is the first thing that a stage does on a worker, so the plug-ins are installed here.
    """
    install(settings.plugins)
    identity: list[object] = []
    version = CAPTIONERS[settings.model].version
    if version != 1:
        identity.append(version)
    if plugin := plugin_of(settings.model):
        identity.append(plugin.digest)
    if pretrained_files := captioner_files(None, settings, cache):
        identity += sorted(file_digests(pretrained_files, cache).values())
    return identity


def model_as_output(run: Path, cache: Path) -> Output:
    """A finished run's model, with the digest of its files, in the form in which the training stage hands one on."""
    folder = model_folder(run)
    require_whole(folder)  # before a cached result could stand in for it, or any long work
    files = tuple(model_files(folder))
    return Output(folder, digest_of(list(file_digests(files, cache).values())), 0.0, files)
