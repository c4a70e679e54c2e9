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
from reelcap.pipeline.weights.pretrained import pretrained_weights
from reelcap.pipeline.weights.word_vectors import SOURCES


def with_revisions(settings: Settings, revisions: Mapping[str, Revision]) -> Settings:
    """The settings, asking for these revisions of weights besides any others that they ask for."""
    extract = replace(settings.extract, revisions={**settings.extract.revisions, **revisions})
    return replace(settings, extract=extract)


def with_revisions_of(identities: Iterable[Identity], settings: ExtractSettings, cache: Path) -> ExtractSettings:
    """The settings, asking for the revisions that made these stored features wherever the usual folder is empty.

    Stored features may be of another revision than their name now asks for, and only the same one can add to them.
    """
    without_weights = [
        stream for stream in identities if not checkpoint_in(stream.name, weights_folder(stream.name, cache))
    ]
    return replace(settings, revisions=_stream_revisions(without_weights, cache) | settings.revisions)


def model_revisions(settings: Settings, streams: Iterable[Identity], cache: Path) -> dict[str, Revision]:
    """The revisions for a new model's card: of its extractors, pretrained files and word vectors, by name.

    Weights that came from elsewhere than the hub have none, unless they are the very files of a pin.
    """
    revisions = _stream_revisions(streams, cache)
    names_in_use = set(map(weights_name, settings.extractors))
    if pretrained := pretrained_weights(settings, cache):
        names_in_use.add(pretrained.name)
        folder = pretrained.find()
        if folder and (revision := _revision_of_files(folder, pretrained.files(folder), cache)):
            revisions[pretrained.name] = revision
    for name in sorted(SOURCES.keys() & {settings.words.vectors, settings.words.category_vectors}):
        if commit := commit_in(weights_folder(name, cache)):
            revisions[name] = Revision(commit)
    inherited = {name: revision for name, revision in settings.extract.revisions.items() if name in names_in_use}
    return revisions | inherited


def _stream_revisions(streams: Iterable[Identity], cache: Path) -> dict[str, Revision]:
    """The revision that made each stream's features, by the name of its weights, where that can be told."""
    revisions = {}
    for stream in streams:
        if stream.weights and not stream.imported and (revision := _stream_revision(stream, cache)):
            revisions[weights_name(stream.name)] = revision
    return revisions


def _stream_revision(stream: Identity, cache: Path) -> Revision | None:
    """Among the revisions in the cache and the pinned ones, that whose files have the digest of a stream's weights."""
    usual = weights_folder(stream.name, cache)
    folders_of_revisions = sorted(usual.parent.glob(f"{escape(usual.name.partition('@')[0])}@*"))
    in_cache = []
    for folder in (usual, *folders_of_revisions):
        if checkpoint := checkpoint_in(stream.name, folder):
            in_cache.append(_revision_of_files(folder, checkpoint_files(stream.name, checkpoint), cache))
    for revision in (*in_cache, *PINS.values()):
        if revision and revision_digest(stream.name, revision) == stream.weights:
            return revision
    return None


def _revision_of_files(folder: Path, files: list[Path], cache: Path) -> Revision | None:
    """The revision of these files in `folder`: a pin's if they are its files, else the commit that the folder notes."""
    digests = {path.relative_to(folder).as_posix(): digest for path, digest in file_digests(files, cache).items()}
    for pin in PINS.values():
        if digests and digests.items() <= pin.files.items():
            return Revision(pin.commit, digests)
    commit = commit_in(folder)
    return Revision(commit, digests) if commit else None
