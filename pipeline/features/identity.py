"""From an extractor's name to the identity of its features. A stream that the store knows needs no torch."""

from dataclasses import dataclass, replace
from pathlib import Path

from data.errors import InputError
from data.store.store import Identity, stored_identities
from extractors.registry import spec
from pipeline.settings.extract import ExtractSettings
from pipeline.weights.locate import find_weights, named_weights, obtain_weights, weights_digest


@dataclass(frozen=True)
class Stream:
    name: str
    steps: int


def identify(stream: Stream, settings: ExtractSettings, cache: Path) -> Identity:
    """Weights that the user names decide. Without those, what the store holds comes before any download."""
    name = stream.name
    stored = [known for known in stored_identities(cache) if known.name == name]
    extracted = [known for known in stored if not known.imported and known.version == spec(name).version]
    if not named_weights(name, settings):
        if imported := [known for known in stored if known.imported and known.steps == stream.steps]:
            return _only(imported, "Remove the unwanted import with `reelcap cache`, or import under another name.")
        # Seeded features stand in for real ones only when their weights are asked for by name.
        real = [known for known in extracted if known.steps == stream.steps and not known.seeded]
        if real and not find_weights(name, settings, cache):
            return _only(real, "Name the weights that you mean in the setting extract.weights.")

    checkpoint, digest = _weights(name, settings, cache)
    if same := [known for known in extracted if known.weights == digest]:
        return replace(same[0], steps=stream.steps)

    from pipeline.features.networks import describe

    preprocessing, seeded = describe(name, checkpoint)
    return Identity(name, stream.steps, digest, preprocessing, spec(name).version, seeded=seeded)


def require_weights(identity: Identity, settings: ExtractSettings, cache: Path) -> None:
    checkpoint_of(identity, settings, cache)


def checkpoint_of(identity: Identity, settings: ExtractSettings, cache: Path) -> Path | None:
    """The very weights that made `identity`, fetched if need be; None for a network that has none."""
    name = identity.name
    if identity.imported:
        raise InputError(f"The features of {name} were imported, so Reelcap cannot make them for other videos.")
    if identity.version != spec(name).version:
        raise InputError(
            f"These features are from version {identity.version} of {name}, and this Reelcap has version "
            f"{spec(name).version}. Use the release that made them, or train again."
        )
    advice = f"Name the file that was used, with --set extract.weights.{name}=FILE."
    if identity.seeded and not find_weights(name, settings, cache):
        raise InputError(f"These features of {name} came from seeded weights, which nobody publishes. {advice}")
    checkpoint, digest = _weights(name, settings, cache)
    if digest != identity.weights:
        raise InputError(
            f"{checkpoint}: not the weights that made these features of {name} "
            f"(digest {digest[:12]}, not {identity.weights[:12]}). {advice}"
        )
    return checkpoint


def _weights(name: str, settings: ExtractSettings, cache: Path) -> tuple[Path | None, str]:
    if not spec(name).files:
        return None, ""
    checkpoint = obtain_weights(name, settings, cache)
    return checkpoint, weights_digest(name, checkpoint, cache)


def _only(candidates: list[Identity], advice: str) -> Identity:
    if len(candidates) > 1:
        keys = ", ".join(candidate.key for candidate in candidates)
        raise InputError(f"The cache holds several sets of features called {candidates[0].name}: {keys}. {advice}")
    return candidates[0]
