"""What a saved model is, readable without torch: its architecture and the features that it expects."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from reelcap.data.atomic import json_bytes, write_json
from reelcap.data.checksums import RECORD_ERRORS, parse_record, read_record, with_checksum
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.extractors.hub.revisions import Revision
from reelcap.models.configs import InputConfig, Sizes
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.settings.local_paths import paths_of, replaced
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import MOST_WORDS, Settings
from reelcap.pipeline.storage.folders import CHECKPOINT, HISTORY, SEAL

VERSION = 4
"""Version 2 added the fields from `model_version` on, whose defaults are right for every model of version 1.
Version 3 added `files`, the checksum and the training videos, and holds the neighbours' captions indexed.
Version 4 added `revisions`."""
CARD, WEIGHTS, VOCABULARY = "model.json", "weights.safetensors", "vocabulary.json"
NEIGHBOURS = "neighbours.safetensors"
"""Only in a model that was trained with `train.keep_captions`."""
CONFIG, TRAINED_VIDEOS = "config.toml", "trained-videos.json"
TAKEN_NAMES = (CARD, WEIGHTS, NEIGHBOURS, TRAINED_VIDEOS, CONFIG, HISTORY, SEAL, CHECKPOINT)
_WITHOUT_EXAMPLES = 32


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    model: str
    config: Any
    inputs: InputConfig
    sizes: Sizes
    streams: list[Identity]
    categories: list[str]
    model_version: int = 1
    """That of the captioner's spec."""
    tokenizer_files: list[str] = field(default_factory=lambda: [VOCABULARY])
    unsaved_digest: str = ""
    """Of the weights that the spec does not save."""
    plugins: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each part that came from a plug-in, that file's name and digest. They are never used to find or run it."""
    longest_caption: int = 0
    """The most words in a training caption; 0 if that is not known."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each of the model's other files, but for its settings, which users may edit."""
    revisions: dict[str, Revision] = field(default_factory=dict)
    """Of the extractors, pretrained files and word vectors that came from the hub, by the name of their weights."""

    def max_words(self, settings: Settings) -> int:
        """`auto` allows one word more than the model ever saw, so that a caption which reaches it has run on."""
        if (limit := settings.words.max_words) != "auto":
            return limit
        return min(self.longest_caption + 1, MOST_WORDS) if self.longest_caption else _WITHOUT_EXAMPLES

    def save(self, folder: Path) -> None:
        """After the other files."""
        streams = [stream.record() for stream in self.streams]
        names = (WEIGHTS, *self.tokenizer_files, NEIGHBOURS, TRAINED_VIDEOS)
        files = {name: digest for name in names if (digest := file_digest(folder / name))}
        write_json(
            folder / CARD, with_checksum({"version": VERSION, **asdict(self), "streams": streams, "files": files})
        )

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        try:
            card: Any = replaced(read_record(folder / CARD, VERSION), paths_of(folder))
            del card["version"]
            _require_code(folder, card)
            return cls(
                **card
                | {
                    "config": _config(folder, card),
                    "inputs": InputConfig(**card["inputs"]),
                    "sizes": Sizes(**card["sizes"] | {"streams": tuple(card["sizes"]["streams"])}),
                    "streams": [Identity(**stream) for stream in card["streams"]],
                    "revisions": {name: Revision(**one) for name, one in card.get("revisions", {}).items()},
                }
            )
        except (OSError, *RECORD_ERRORS) as error:
            raise InputError(f"{folder / CARD}: missing or damaged ({error}). Copy the run's folder again.") from None

    @property
    def notes(self) -> list[str]:
        """What anyone who reads this model's captions or scores should know."""
        now = {name: plugin for name in self.plugins if (plugin := plugin_of(name))}
        edited = {plugin.path.name for name, plugin in now.items() if plugin.digest != self.plugins[name]["digest"]}
        return seeded_note(self.streams) + [
            f"The plug-in {file} is not as it was when this model was trained. Its present code is used."
            for file in sorted(edited)
        ]


def card_with(folder: Path, placeholders: Mapping[str, str]) -> bytes:
    """The card of the model in `folder`, with placeholders for its paths."""
    saved = (folder / CARD).read_bytes()
    card = parse_record(saved, folder / CARD, VERSION)
    shareable = replaced(card, placeholders)
    return saved if shareable == card else json_bytes(with_checksum(shareable))


def require_whole(folder: Path, names: Collection[str] = ()) -> None:
    """Refuse a model if any of its files, or of those `names`, is not as it was saved."""
    for name, digest in ModelCard.load(folder).files.items():
        if (not names or name in names) and file_digest(folder / name) != digest:
            fault = "damaged, or from another run" if (folder / name).exists() else "missing"
            raise InputError(f"{folder / name}: {fault}. Copy the run's folder again.")


def _require_code(folder: Path, card: dict[str, Any]) -> None:
    for name, plugin in card.get("plugins", {}).items():
        if not plugin_of(name):
            raise InputError(
                f"{folder}: needs {name!r} from the plug-in {plugin['file']!r}. "
                "If you have that file and trust it, add --plugin with its path."
            )
    if card["model"] not in CAPTIONERS:
        raise InputError(f"{folder}: this Reelcap has no captioner {card['model']!r}. Upgrade to use it.")
    if (saved := card.get("model_version", 1)) != (ours := CAPTIONERS[card["model"]].version):
        raise InputError(
            f"{folder}: is of version {saved} of {card['model']}, and the code here is version {ours}. "
            "Use the code that trained it, or train again."
        )


def _config(folder: Path, card: dict[str, Any]) -> Any:
    record = CAPTIONERS[card["model"]].settings
    if plugin_of(card["model"]) and (gone := card["config"].keys() - {field.name for field in fields(record)}):
        raise InputError(
            f"{folder}: was trained with {card['model']}.{min(gone)}, which its plug-in no longer has. "
            "Use the file that trained it, or train again."
        )
    return record(**card["config"])


def model_files(folder: Path) -> list[Path]:
    """All that makes up the model in a stage's folder or a run's. It needs no plug-in, and no card that can be read."""
    tokenizers = [VOCABULARY]
    with suppress(OSError, ValueError, KeyError, TypeError):
        tokenizers = list(json.loads((folder / CARD).read_bytes())["tokenizer_files"])
    present = {path.name for path in folder.glob("*") if path.is_file()}
    return [folder / name for name in (CARD, WEIGHTS, *tokenizers, NEIGHBOURS, TRAINED_VIDEOS) if name in present]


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
