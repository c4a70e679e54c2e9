"""The names that people give to columns and JSON keys, and the checks on their values."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from data.captions.records import Mention
from data.errors import InputError
from data.ids import without_extension

MAX_CAPTION_CHARACTERS = 2000

# In order of preference: a bare `id` beside a `video` is the caption's own number.
_VIDEO = (
    *("clipid", "clipname", "clip", "videoid", "video", "videoname", "videofile", "videopath", "imageid"),
    *("filename", "file", "filepath", "path", "vid", "id", "name"),
)
_CAPTION = (
    r"(en)?cap(tion)?s?(text)?",
    "chcap",
    r"sentences?",
    r"ref(erence)?s?",
    r"predictions?",
    r"descriptions?",
    r"text",
)
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]")


@dataclass(frozen=True)
class Columns:
    """Where in a record each field is."""

    videos: tuple[int, ...]
    captions: tuple[int, ...]
    split: int | None
    category: int | None
    group: int | None

    def read(self, cells: Sequence[object], where: str) -> Mention:
        def text(position: int | None) -> str:
            return "" if position is None else clean_name(cells[position], where)

        video, *others = map(text, self.videos)
        if not video:
            raise InputError(f"{where}: no video id. Every caption needs one; fill it in, also under merged cells.")
        return Mention(
            video,
            tuple(caption for position in self.captions for caption in clean_captions(cells[position], where)),
            _known_split(text(self.split), where),
            text(self.category) or None,
            text(self.group) or None,
            aliases=tuple(name for name in others if name != without_extension(name)),
        )


def plain_name(name: str) -> str:
    """`Video ID`, `video_id` and `videoID` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


@functools.lru_cache(maxsize=64)
def find_columns(header: tuple[str, ...]) -> Columns:
    names = [plain_name(name) for name in header]

    def positions(pattern: str) -> tuple[int, ...]:
        return tuple(position for position, name in enumerate(names) if re.fullmatch(pattern, name))

    return Columns(
        videos=tuple(names.index(name) for name in _VIDEO if name in names),
        captions=next(filter(None, (positions(rf"{pattern}\d*") for pattern in _CAPTION)), ()),
        split=min(positions("split|subset|set|partition"), default=None),
        category=min(positions("category"), default=None),
        group=min(positions("group(id)?"), default=None),
    )


def read_record(record: object, where: str, needs_caption: bool = True) -> Mention:
    """The row in a JSON object."""
    if not isinstance(record, dict):
        raise InputError(f'{where}: expected an object such as {{"video": ..., "caption": ...}}, not {record!r:.60}.')
    columns = find_columns(tuple(record))
    if not columns.videos or (needs_caption and not columns.captions):
        missing = "caption" if columns.videos else "video"
        raise InputError(f'{where}: no "{missing}" among the keys {list(record)!s:.200}. Add or rename one.')
    return columns.read(list(record.values()), where)


def clean_name(value: object, where: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{where}: expected text or a number, not {value!r:.60}.")
    return _UNPRINTABLE.sub("", value or "").strip()


def clean_captions(value: object, where: str) -> tuple[str, ...]:
    """A caption or a list of them, each on one line: a line break inside one would shift the scorer's input."""
    captions = []
    for caption in value if isinstance(value, list) else [value]:
        if isinstance(caption, dict) and (positions := find_columns(tuple(caption)).captions):
            caption = list(caption.values())[positions[0]]
        if caption is not None and not isinstance(caption, str):
            raise InputError(f"{where}: a caption must be text, not {caption!r:.60}.")
        if caption and len(caption) > MAX_CAPTION_CHARACTERS:
            raise InputError(
                f"{where}: a caption of {len(caption):,} characters is over the limit of "
                f"{MAX_CAPTION_CHARACTERS:,}. Shorten it, or look there for a quotation mark that is not closed."
            )
        captions.append(" ".join(_UNPRINTABLE.sub(" ", caption or "").split()))
    return tuple(captions)


def split_named(name: str) -> str | None:
    return _SPLITS.get(name.casefold())


def split_in_file_name(path: Path) -> str | None:
    """`sents_val_lc_nopunc.txt` names one split; `train_val_videodatainfo.json` does not."""
    splits = {split for word in re.findall("[a-z]+", path.stem.lower()) if (split := split_named(word))}
    return splits.pop() if len(splits) == 1 else None


def _known_split(name: str, where: str) -> str | None:
    if name and not split_named(name):
        raise InputError(
            f"{where}: the split {name!r:.60} is not train, val or test. "
            "Change it, or put the caption in quotation marks if this is a piece of it."
        )
    return split_named(name)
