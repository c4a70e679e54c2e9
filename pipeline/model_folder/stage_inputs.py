"""What a key covers of a captioner and of the user's files, which the work reads afterwards."""

from pathlib import Path

from reelcap.data.digests import file_digests
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.model_folder.card import model_files, model_folder, require_whole
from reelcap.pipeline.settings.plugins import install, plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.sealed import Output, digest_of
from reelcap.pipeline.weights.pretrained import obtain_pretrained, pretrained_digests, pretrained_files, pretrained_of
from reelcap.pipeline.weights.word_vectors import SOURCES


def captioner_files(model: Path | None, settings: Settings, cache: Path) -> list[Path]:
    """Those of a saved model, if there is one, and the pretrained ones on which the captioner builds."""
    install(settings.plugins)
    wanted, folder = pretrained_of(settings), obtain_pretrained(settings, cache)
    return [*(model_files(model) if model else ()), *(pretrained_files(wanted, folder) if wanted and folder else ())]


def training_files(settings: Settings, cache: Path) -> list[Path]:
    start, words = settings.train.start_from, settings.words
    vectors = [Path(name) for name in (words.vectors, words.category_vectors) if name and name not in SOURCES]
    return [*vectors, *captioner_files(model_folder(Path(start)) if start else None, settings, cache)]


def saved_model(run: Path, cache: Path) -> Output:
    """A finished run's model, in the form in which training hands one on."""
    folder = model_folder(run)
    require_whole(folder)  # before a cached result could stand in for it, or any long work
    files = tuple(model_files(folder))
    return Output(folder, digest_of(list(file_digests(files, cache).values())), 0.0, files)


def captioner_identity(settings: Settings, cache: Path) -> list[object]:
    """What a key must know of the captioner beyond its name: nothing for version 1 of one that is Reelcap's own.

    This is the first thing that a stage does on a worker, so the plug-ins are installed here.
    """
    install(settings.plugins)
    version, plugin = CAPTIONERS[settings.model].version, plugin_of(settings.model)
    return [
        *([version] if version != 1 else []),
        *([plugin.digest] if plugin else []),
        *pretrained_digests(settings, cache),
    ]
