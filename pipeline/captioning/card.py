"""What a saved model is, readable without torch: its architecture and the features that it expects."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from data.atomic import write_json
from data.errors import InputError
from data.store.store import Identity
from models.configs import InputConfig, Sizes
from pipeline.settings.records import Settings

VERSION = 1
CARD, WEIGHTS, VOCABULARY = "model.json", "weights.safetensors", "vocabulary.json"
NEIGHBOURS = "neighbours.safetensors"
"""Only in a model that was trained with `train.keep_captions`."""
MODEL_FILES = (CARD, WEIGHTS, VOCABULARY, NEIGHBOURS)


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    model: str
    config: Any
    inputs: InputConfig
    sizes: Sizes
    streams: list[Identity]
    categories: list[str]

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, {"version": VERSION, **asdict(self)})

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        try:
            card = json.loads((folder / CARD).read_bytes())
            if card["version"] > VERSION:
                raise InputError(f"{folder}: saved by a newer Reelcap (format {card['version']}). Upgrade to use it.")
            return cls(
                model=card["model"],
                config=type(Settings(model=card["model"]).model_config)(**card["config"]),
                inputs=InputConfig(**card["inputs"]),
                sizes=Sizes(**card["sizes"] | {"streams": tuple(card["sizes"]["streams"])}),
                streams=[Identity(**stream) for stream in card["streams"]],
                categories=card["categories"],
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / CARD}: missing or damaged ({error}). Copy the run's folder again.") from None


def model_folders(run: Path) -> dict[str, Path]:
    """The models under a run's folder, by name; the name is empty if the run has one model."""
    for folder in (run / "model", run):
        if (folder / CARD).is_file():
            return {"": folder}
    if several := {card.parents[1].name: card.parent for card in sorted(run.glob(f"*/model/{CARD}"))}:
        return several
    raise InputError(f"{run}: not a finished run's folder (it has no model/{CARD}). Give the --out of `reelcap run`.")


def model_folder(run: Path) -> Path:
    folders = model_folders(run)
    if "" not in folders:
        raise InputError(f"{run}: holds several models. Choose {' or '.join(str(run / name) for name in folders)}.")
    return folders[""]


def seeded_note(streams: list[Identity]) -> list[str]:
    names = [stream.name for stream in streams if stream.seeded]
    return [f"Seeded random weights, not pretrained ones, made the features of {', '.join(names)}."] if names else []
