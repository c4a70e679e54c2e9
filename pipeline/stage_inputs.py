"""The user's files that a key covers by their digests, and that the work reads afterwards."""

from pathlib import Path

from pipeline.captioning.card import model_files, model_folder
from pipeline.plugins import install
from pipeline.settings.records import Settings
from pipeline.weights.pretrained import obtain_pretrained, pretrained_files, pretrained_of
from pipeline.weights.word_vectors import SOURCES


def captioner_files(model: Path | None, settings: Settings, cache: Path) -> list[Path]:
    """Those of a saved model, if there is one, and the pretrained ones on which the captioner builds."""
    install(settings.plugins)
    wanted, folder = pretrained_of(settings), obtain_pretrained(settings, cache)
    return [*(model_files(model) if model else ()), *(pretrained_files(wanted, folder) if wanted and folder else ())]


def training_files(settings: Settings, cache: Path) -> list[Path]:
    start, words = settings.train.start_from, settings.words
    vectors = [Path(name) for name in (words.vectors, words.category_vectors) if name and name not in SOURCES]
    return [*vectors, *captioner_files(model_folder(Path(start)) if start else None, settings, cache)]
