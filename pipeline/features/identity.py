"""From an extractor's name to the identity of its features. A stream that the store knows needs no torch."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from reelcap.data.changes import unchanged
from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity, last_written, stored_identities
from reelcap.extractors.registry import spec
from reelcap.pipeline.features.preprocessing import is_blurred
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.locate import (
    checkpoint_files,
    find_weights,
    lacks_weights,
    named_weights,
    obtain_weights,
    revision_digest,
    weights_digest,
    weights_name,
)
from reelcap.pipeline.weights.revisions import with_revisions_of


@dataclass(frozen=True)
class Stream:
    """One extractor's features on one grid, as a model asks for them."""

    name: str
    steps: int
    settings: str = ""
    """The settings that change this extractor's features, as JSON: a plug-in's own table, or `whole_frame`."""


def streams_of(settings: Settings) -> list[Stream]:
    """The streams that a model with these settings reads, in its order."""
    return [Stream(name, settings.steps, _extractor_settings(name, settings)) for name in settings.extractors]


def _extractor_settings(name: str, settings: Settings) -> str:
    """The settings that change this extractor's features, as JSON; empty if none does."""
    if spec(name).settings:
        return json.dumps(settings.tables[name], sort_keys=True)
    if settings.whole_frame and spec(name).takes_whole_frame:
        return json.dumps({"whole_frame": True})
    return ""


def imported_steps(name: str, cache: Path) -> list[int]:
    """The numbers of steps at which features of this name were imported, if any were."""
    return sorted(identity.steps for identity in _imports(name, cache))


def _imports(name: str, cache: Path) -> list[Identity]:
    """The stored identities of features that were imported under this name."""
    return [identity for identity in stored_identities(cache) if identity.imported and identity.name == name]


def identify(stream: Stream, settings: ExtractSettings, cache: Path) -> Identity:
    """The identity of a stream's features: from the store if that knows it, and else from its network.

    Weights that the user names decide. Without those, what the store holds comes before any download.
    An identity that is taken from the store may be out of date: see `ask_network`.
    """
    if identity := identity_without_weights(stream, settings, cache):
        return identity
    _, digest = _checkpoint_and_digest(stream.name, settings, cache)
    same_weights = [identity for identity in _made_by_present_code(stream, cache) if identity.weights == digest]
    usable = [identity for identity in same_weights if not is_blurred(identity)]
    # A plug-in may load weights of its own, which only its network can tell of.
    if usable and not plugin_of(stream.name):
        return replace(last_written(usable, cache), steps=stream.steps)
    return ask_network(stream, settings, cache)


def identity_without_weights(stream: Stream, settings: ExtractSettings, cache: Path) -> Identity | None:
    """The identity of an import, or of stored features whose weights are not on this machine; else None."""
    name = stream.name
    if named_weights(name, settings):
        return None
    imported = [identity for identity in _imports(name, cache) if identity.steps == stream.steps]
    if imported:
        if plugin := plugin_of(name):
            raise InputError(f"{plugin.path}: {name} is also the name of imported features. Rename one of them.")
        return _only(imported, "Remove the unwanted import with `reelcap cache`, or import under another name.")
    # Seeded features stand in for real ones only when their weights are asked for by name.
    stored = _made_by_present_code(stream, cache)
    real = [identity for identity in stored if identity.steps == stream.steps and not identity.seeded]
    if revision := settings.revisions.get(weights_name(name)):
        real = [identity for identity in real if identity.weights == revision_digest(name, revision)]
    if real and lacks_weights(name, settings, cache):
        return _only(real, "Name the weights that you mean in the setting extract.weights.")
    return None


def _made_by_present_code(stream: Stream, cache: Path) -> list[Identity]:
    """The stored identities of a stream's extractor with its present version, settings and plug-in, at any steps."""
    present = stream.name, spec(stream.name).version, stream.settings, plugin_digest(stream.name)
    return [
        identity
        for identity in stored_identities(cache)
        if not identity.imported and (identity.name, identity.version, identity.settings, identity.plugin) == present
    ]


def ask_network(stream: Stream, settings: ExtractSettings, cache: Path, short_side: int = 0) -> Identity:
    """The identity that this installation's network gives its features. Building it shows that the weights fit, too."""
    from reelcap.pipeline.features.build import build_extractor

    name = stream.name
    checkpoint, _ = _checkpoint_and_digest(name, settings, cache)
    with unchanged_weights(name, checkpoint):
        checkpoint, digest = _checkpoint_and_digest(name, settings, cache)
        built = build_extractor(name, checkpoint, stream.settings, short_side)
    return Identity(
        name,
        stream.steps,
        digest,
        built.preprocessing,
        spec(name).version,
        seeded=built.seeded,
        settings=stream.settings,
        plugin=plugin_digest(name),
    )


def unchanged_weights(name: str, checkpoint: Path | None) -> AbstractContextManager[None]:
    """Fail if the checkpoint's files change during a block, which hashes them and builds the network from them."""
    return unchanged(checkpoint_files(name, checkpoint) if checkpoint else ())


def plugin_digest(name: str) -> str:
    """The digest of the plug-in that defines this extractor; empty for a built-in one."""
    plugin = plugin_of(name)
    return plugin.digest if plugin else ""


def require_weights(identity: Identity, settings: ExtractSettings, cache: Path) -> None:
    """Make sure that the weights that made `identity` are on this machine, and fetch them if not."""
    checkpoint_of(identity, settings, cache)


def checkpoint_of(identity: Identity, settings: ExtractSettings, cache: Path) -> Path | None:
    """The very weights that made `identity`, fetched if need be; None for a network that has none."""
    name = identity.name
    if identity.imported:
        raise InputError(f"The features of {name} were imported, so Reelcap cannot make them for other videos.")
    if identity.version != spec(name).version:
        maker = "plug-in" if plugin_of(name) else "release"
        raise InputError(
            f"These features are from version {identity.version} of {name}, and the code here is version "
            f"{spec(name).version}. Use the {maker} that made them, or train again."
        )
    settings = with_revisions_of([identity], settings, cache)
    advice = f"Name the file that was used, with --set extract.weights.{name}=FILE."
    if identity.seeded and not find_weights(name, settings, cache):
        raise InputError(f"These features of {name} came from seeded weights, which nobody publishes. {advice}")
    checkpoint, digest = _checkpoint_and_digest(name, settings, cache)
    if digest != identity.weights:
        raise InputError(
            f"{checkpoint}: not the weights that made these features of {name} "
            f"(digest {digest[:12]}, not {identity.weights[:12]}). {advice}"
        )
    return checkpoint


def _checkpoint_and_digest(name: str, settings: ExtractSettings, cache: Path) -> tuple[Path | None, str]:
    """An extractor's checkpoint, fetched if need be, and its digest. One without weights has neither."""
    if not spec(name).files:
        return None, ""
    checkpoint = obtain_weights(name, settings, cache)
    return checkpoint, weights_digest(name, checkpoint, cache)


def _only(candidates: list[Identity], advice: str) -> Identity:
    """The one candidate. Several are an error, which ends with `advice`."""
    if len(candidates) > 1:
        keys = ", ".join(candidate.key for candidate in candidates)
        raise InputError(f"The cache holds several sets of features called {candidates[0].name}: {keys}. {advice}")
    return candidates[0]
