"""Whether a run fits the earlier model that it fine-tunes. No torch here, so that a misfit is refused at once."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import safe_open

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.pipeline.features.identity import Stream, streams_of
from reelcap.pipeline.model_folder.card import WEIGHTS, ModelCard, model_folder
from reelcap.pipeline.settings.records import Settings


def require_like_start(settings: Settings) -> None:
    """Refuse settings that do not fit the run which they fine-tune, naming the first setting that differs."""
    run = settings.train.start_from
    if not run:
        return
    card = ModelCard.load(model_folder(Path(run)))

    def require(key: str, there: object, here: object) -> None:
        if there != here:
            raise unlike(run, f"{key} ({there} there, {here} here)")

    require("model", card.model, settings.model)
    for key, value in asdict(settings.model_config).items():
        if key != "dropout":
            require(f"{card.model}.{key}", getattr(card.config, key), value)
    require("steps", card.sizes.steps, settings.steps)
    for place, stream in zip(kept_streams(card, settings), streams_of(settings), strict=True):
        for key, (there, here) in _extractor_settings(card.streams[place], stream).items():
            require(key, there, here)


def _extractor_settings(trained_on: Identity, stream: Stream) -> dict[str, tuple[object, object]]:
    """Each setting that shaped the features `trained_on`, by dotted key, with its value then and for `stream`."""
    if trained_on.imported:
        return {}
    there = json.loads(trained_on.settings or "{}")
    here = json.loads(stream.settings or "{}")
    if trained_on.plugin:
        return {f"{stream.name}.{key}": (value, here.get(key)) for key, value in there.items()}
    return {"whole_frame": (there.get("whole_frame", False), here.get("whole_frame", False))}


def kept_streams(card: ModelCard, settings: Settings) -> list[int]:
    """The place of each of the settings' streams among the model's. Streams may be dropped, but not added or moved."""
    names = [stream.name for stream in card.streams]
    places: list[int] = []
    for role, name in settings.streams.items():
        if not name:
            continue
        first_free = places[-1] + 1 if places else 0
        if name not in names[first_free:]:
            rule = "a stream can be dropped, but not added, replaced or moved"
            raise unlike(settings.train.start_from, f"streams.{role} (it reads {', '.join(names)}; {rule})")
        places.append(names.index(name, first_free))
    return places


def unlike(run: str, difference: str) -> InputError:
    """The error for a run that cannot be fine-tuned, since its model differs from this one in `difference`."""
    return InputError(
        f"{run}: its model differs from this run's in {difference}. To fine-tune it, start from its settings: "
        f"reelcap run {run}/config.toml --from {run} ..."
    )


def ignores_features(model: Path) -> bool:
    """Whether the model in this folder ignores any feature, because that never varied in its training."""
    with safe_open(model / WEIGHTS, framework="numpy") as weights:
        return not weights.get_tensor("inputs.scale").all()
