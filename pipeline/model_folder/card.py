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
CARD = "model.json"
WEIGHTS = "weights.safetensors"
VOCABULARY = "vocabulary.json"
NEIGHBOURS = "neighbours.safetensors"
"""The table for consensus, which is only in a model that was trained with `train.keep_captions`."""
CONFIG = "config.toml"
TRAINED_VIDEOS = "trained-videos.json"
TAKEN_NAMES = (CARD, WEIGHTS, NEIGHBOURS, TRAINED_VIDEOS, CONFIG, HISTORY, SEAL, CHECKPOINT)
"""The names that a tokenizer may not give its files."""
_DEFAULT_MAX_WORDS = 32
"""What `words.max_words = "auto"` means for a model that records no longest caption."""


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """The contents of a model's model.json."""

    model: str
    config: Any
    inputs: InputConfig
    sizes: Sizes
    streams: list[Identity]
    categories: list[str]
    model_version: int = 1
    """The version of the captioner's spec."""
    tokenizer_files: list[str] = field(default_factory=lambda: [VOCABULARY])
    unsaved_digest: str = ""
    """The digest of the weights that the spec does not save."""
    plugins: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each part that came from a plug-in, that file's name and digest. They are never used to find or run it."""
    longest_caption: int = 0
    """The most words in a training caption; 0 if that is not known."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each of the model's other files, but for its settings, which users may edit."""
    revisions: dict[str, Revision] = field(default_factory=dict)
    """The revision of each extractor, pretrained model and set of word vectors from the hub, by its weights' name."""

    def max_words(self, settings: Settings) -> int:
        """The most words that this model may write in a caption.

        `auto` allows one word more than the model ever saw, so that a caption which reaches it has run on.
        """
        if settings.words.max_words != "auto":
            return settings.words.max_words
        return min(self.longest_caption + 1, MOST_WORDS) if self.longest_caption else _DEFAULT_MAX_WORDS

    def save(self, folder: Path) -> None:
        """Write the card, with the digests of the model's other files, which must already be in `folder`."""
        streams = [stream.record() for stream in self.streams]
        names = (WEIGHTS, *self.tokenizer_files, NEIGHBOURS, TRAINED_VIDEOS)
        files = {name: digest for name in names if (digest := file_digest(folder / name))}
        record = {"version": VERSION, **asdict(self), "streams": streams, "files": files}
        write_json(folder / CARD, with_checksum(record))

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        """The card in a model's folder. It is refused if it is damaged, or if the code that it needs is not here."""
        try:
            card: Any = replaced(read_record(folder / CARD, VERSION), paths_of(folder))
            del card["version"]
            _require_code(folder, card)
            card["config"] = _config(folder, card)
            card["inputs"] = InputConfig(**card["inputs"])
            card["sizes"] = Sizes(**card["sizes"] | {"streams": tuple(card["sizes"]["streams"])})
            card["streams"] = [Identity(**stream) for stream in card["streams"]]
            card["revisions"] = {name: Revision(**revision) for name, revision in card.get("revisions", {}).items()}
            return cls(**card)
        except (OSError, *RECORD_ERRORS) as error:
            raise InputError(f"{folder / CARD}: missing or damaged ({error}). Copy the run's folder again.") from None

    @property
    def notes(self) -> list[str]:
        """What anyone who reads this model's captions or scores should know."""
        edited = set()
        for name, recorded in self.plugins.items():
            plugin = plugin_of(name)
            if plugin and plugin.digest != recorded["digest"]:
                edited.add(plugin.path.name)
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
    """Refuse a card whose plug-ins are not loaded, or whose captioner is unknown here or of another version."""
    for name, plugin in card.get("plugins", {}).items():
        if not plugin_of(name):
            raise InputError(
                f"{folder}: needs {name!r} from the plug-in {plugin['file']!r}. "
                "If you have that file and trust it, add --plugin with its path."
            )
    if card["model"] not in CAPTIONERS:
        raise InputError(f"{folder}: this Reelcap has no captioner {card['model']!r}. Upgrade to use it.")
    saved = card.get("model_version", 1)
    present = CAPTIONERS[card["model"]].version
    if saved != present:
        raise InputError(
            f"{folder}: is of version {saved} of {card['model']}, and the code here is version {present}. "
            "Use the code that trained it, or train again."
        )


def _config(folder: Path, card: dict[str, Any]) -> Any:
    """The captioner's own settings in a card, as their record. They are refused if a plug-in has since dropped one."""
    record = CAPTIONERS[card["model"]].settings
    gone = card["config"].keys() - {field.name for field in fields(record)}
    if gone and plugin_of(card["model"]):
        raise InputError(
            f"{folder}: was trained with {card['model']}.{min(gone)}, which its plug-in no longer has. "
            "Use the file that trained it, or train again."
        )
    return record(**card["config"])


def model_files(folder: Path) -> list[Path]:
    """The files of the model in a stage's folder or a run's. This needs no plug-in, and no card that can be read."""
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
    """The folder of a run's only model. A run with several is refused."""
    folders = model_folders(run)
    if "" not in folders:
        raise InputError(f"{run}: holds several models. Choose {' or '.join(str(run / name) for name in folders)}.")
    return folders[""]


def seeded_note(streams: list[Identity]) -> list[str]:
    """A note for the user if made-up weights made any of these features; else no note."""
    names = [stream.name for stream in streams if stream.seeded]
    return [f"Seeded random weights, not pretrained ones, made the features of {', '.join(names)}."] if names else []
