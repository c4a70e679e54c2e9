"""Which revisions on the hub a model's weights are. Its card records them, and then they decide what is fetched."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from glob import escape
from pathlib import Path

from reelcap.data.digests import file_digests
from reelcap.data.store.identity import Identity
from reelcap.extractors.hub.revisions import PINS, Revision
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.hub import commit_in
from reelcap.pipeline.weights.locate import (
    checkpoint_files,
    checkpoint_in,
    revision_digest,
    weights_folder,
    weights_name,
)
from reelcap.pipeline.weights.pretrained import find_pretrained, pretrained_files, pretrained_of
from reelcap.pipeline.weights.word_vectors import SOURCES


def with_revisions(settings: Settings, revisions: Mapping[str, Revision]) -> Settings:
    return replace(settings, extract=replace(settings.extract, revisions={**settings.extract.revisions, **revisions}))


def with_revisions_of(identities: Iterable[Identity], settings: ExtractSettings, cache: Path) -> ExtractSettings:
    """For adding to stored features, which may be of another revision than the one that their name now asks for."""
    unnamed = (one for one in identities if not checkpoint_in(one.name, weights_folder(one.name, cache)))
    return replace(settings, revisions=_of_streams(unnamed, cache) | settings.revisions)


def model_revisions(settings: Settings, streams: Iterable[Identity], cache: Path) -> dict[str, Revision]:
    """Weights that came from elsewhere than the hub have none, unless they are the very files of a pin."""
    revisions = _of_streams(streams, cache)
    wanted, folder = pretrained_of(settings), find_pretrained(settings, cache)
    if wanted and folder and (revision := _of_files(folder, pretrained_files(wanted, folder), cache)):
        revisions[wanted.repo] = revision
    for name in sorted(SOURCES.keys() & {settings.words.vectors, settings.words.category_vectors}):
        if commit := commit_in(weights_folder(name, cache)):
            revisions[name] = Revision(commit)
    used = {*map(weights_name, settings.extractors), *([wanted.repo] if wanted else [])}
    return revisions | {name: known for name, known in settings.extract.revisions.items() if name in used}


def _of_streams(streams: Iterable[Identity], cache: Path) -> dict[str, Revision]:
    extracted = (stream for stream in streams if stream.weights and not stream.imported)
    return {weights_name(stream.name): revision for stream in extracted if (revision := _of_stream(stream, cache))}


def _of_stream(stream: Identity, cache: Path) -> Revision | None:
    name, usual = stream.name, weights_folder(stream.name, cache)
    folders = [usual, *sorted(usual.parent.glob(f"{escape(usual.name.partition('@')[0])}@*"))]
    checkpoints = {folder: found for folder in folders if (found := checkpoint_in(name, folder))}
    held = (_of_files(folder, checkpoint_files(name, found), cache) for folder, found in checkpoints.items())
    return next((one for one in (*held, *PINS.values()) if one and revision_digest(name, one) == stream.weights), None)


def _of_files(folder: Path, files: list[Path], cache: Path) -> Revision | None:
    digests = {path.relative_to(folder).as_posix(): digest for path, digest in file_digests(files, cache).items()}
    pinned = (pin.commit for pin in PINS.values() if digests and digests.items() <= pin.files.items())
    return Revision(commit, digests) if (commit := next(pinned, "") or commit_in(folder)) else None
