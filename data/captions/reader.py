"""From a table's rows and from JSON records, which are read alike, to what they say of each clip."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from reelcap.data.captions.fields import Columns, find_columns
from reelcap.data.captions.hints import holds_sentences, missing_field, passed_over
from reelcap.data.captions.records import Contents, Mention, settle_clip_names, settle_cut_files
from reelcap.data.captions.times import pairs_in, seconds_of, span_of, without_times
from reelcap.data.captions.values import (
    MAX_CAPTION_CHARACTERS,
    clean_caption,
    clean_name,
    known_split,
    split_in_path,
    split_named,
)
from reelcap.data.errors import InputError
from reelcap.data.ids import without_extension
from reelcap.data.settings import DataSettings
from reelcap.data.spans import Span

Where = Callable[[int], str]
"""A row's place for a message, from its number."""
Timed = tuple[Span | None, str]
_SAMPLE = 200
_ASSISTANTS = ("gpt", "assistant", "model", "bot")


class Reader:
    """Gathers one file's mentions."""

    def __init__(self, path: Path, settings: DataSettings) -> None:
        self.path, self.settings = path, settings
        self.mentions: list[Mention] = []
        self.notes: dict[str, None] = {}
        self._samples: dict[tuple[str, ...], dict[str, object]] = {}
        """By header: each field's first value among the first mentions."""
        self._clips: list[tuple[Mention, str]] = []
        """Those that have a name of their own beside their video's, with the latter."""
        self._latest: dict[object, tuple[object, list[str]]] = {}
        """By a video's name as written: what its latest row was about, and that mention's captions."""

    def contents(self, form: str) -> Contents:
        settle_clip_names(self._clips)
        settle_cut_files(self.mentions)
        for header, sample in self._samples.items():
            self.notes |= dict.fromkeys(
                passed_over(sample, find_columns(header, self.settings), self.settings, str(self.path))
            )
        return Contents(form, self.mentions, notes=list(self.notes))

    def rows(
        self, header: tuple[str, ...], rows: Iterable[tuple[int, Sequence]], where: Where, split: str | None = None
    ) -> None:
        """Most rows only add a plain caption to a clip that has been seen, which needs no checks but these."""
        columns = find_columns(header, self.settings)
        about, video, latest = itemgetter(*columns.about), columns.videos[0], self._latest
        text = columns.captions[0] if len(columns.captions) == 1 else None
        for number, cells in rows:
            name = cells[video]
            caption: Any = None if text is None else cells[text]
            plain = type(caption) is str and type(name) is str and "##" not in caption
            if plain and (seen := latest.get(name)) and seen[0] == (header, split, about(cells)):
                tidy = caption.isprintable() and "  " not in caption and len(caption) <= MAX_CAPTION_CHARACTERS
                seen[1].append(caption.strip() if tidy else clean_caption(caption, where(number)))
                continue
            found = self._read(header, columns, cells, where(number), split)
            self.mentions += found
            if type(name) is str:
                latest[name] = ((header, split, about(cells)) if plain else None, found[0].captions)

    def records(
        self, records: Iterable[object], where: Where, split: str | None = None, captioned: bool = True
    ) -> None:
        """Only those of a test split, and those that are not said to be `captioned`, may lack a caption."""
        numbered = ((number, self.flattened(record, where, number)) for number, record in enumerate(records))
        for header, run in groupby(numbered, lambda pair: tuple(pair[1])):
            rest = iter(run)
            columns, (number, sample) = find_columns(header, self.settings), next(rest)
            rows = chain([(number, sample)], rest)
            if not columns.videos or (captioned and not columns.captions and not self._tested(sample, columns, split)):
                raise missing_field(sample, self.settings, where(number), video=not columns.videos)
            self.rows(header, ((number, list(record.values())) for number, record in rows), where, split)

    def flattened(self, record: object, where: Where, number: int) -> dict:
        """With what a dotted path leads to as a field of that name, and records within it as its captions."""
        if not isinstance(record, dict):
            raise InputError(
                f'{where(number)}: expected an object such as {{"video": ..., "caption": ...}}, not {record!r:.60}.'
            )
        video, caption = self.settings.video_field, self.settings.caption_field
        if "." in video and video not in record and (names := _walk(record, video.split("."))):
            record = record | {video: names[0]}
        if "." in caption and caption not in record and caption.partition(".")[0] in record:
            *above, leaf = caption.split(".")
            holders = [one for one in _walk(record, above) if isinstance(one, dict)]
            found = [one | {caption: one[leaf]} for one in holders if leaf in one]
            if found or not record[above[0]]:  # a task that nobody has captioned yet has an empty list
                record = record | {caption: found or ""}
        if not caption and not find_columns(tuple(record), self.settings).captions:
            for key, value in record.items():  # such as YouCook2's `annotations`
                if isinstance(value, list) and value and self.holds_caption(value[0]):
                    return {name: one for name, one in record.items() if name != key} | {"captions": value}
        return record

    def holds_caption(self, value: object) -> bool:
        return isinstance(value, dict) and bool(find_columns(tuple(value), self.settings).captions)

    def _tested(self, sample: Mapping[str, object], columns: Columns, split: str | None) -> bool:
        """A challenge publishes its test videos without captions. A field that holds sentences is another matter."""
        own = None if columns.split is None else split_named(str(list(sample.values())[columns.split]))
        return (own or split or split_in_path(self.path)) == "test" and not holds_sentences(sample)

    def _read(
        self, header: tuple[str, ...], columns: Columns, cells: Sequence, where: str, split: str | None
    ) -> list[Mention]:
        def text(position: int | None) -> str:
            return "" if position is None else clean_name(cells[position], where)

        if (header not in self._samples and len(self._samples) < 20) or len(self.mentions) < _SAMPLE:
            sample = self._samples.setdefault(header, dict.fromkeys(header))
            sample |= {key: cell for key, cell in zip(header, cells, strict=True) if not sample[key]}
        video = text(columns.videos[0])
        if not video:
            raise InputError(f"{where}: no video id. Every caption needs one; fill it in, also under merged cells.")
        others = {at: name for at in columns.videos[1:] if isinstance(cells[at], str) and (name := text(at))}
        whole = Mention(
            video,
            split=known_split(text(columns.split), where) or split,
            category=text(columns.category) or None,
            group=text(columns.group) or None,
            aliases=tuple(name for name in others.values() if name != without_extension(name)),
            duration=None if columns.duration is None else seconds_of(cells[columns.duration]),
        )
        by_span: dict[Span | None, list[str]] = {}
        for span, caption in self._timed(columns, cells, where):
            by_span.setdefault(span if self.settings.spans else None, []).append(caption)
        source = others.get(-1 if columns.source is None else columns.source)
        if by_span.keys() <= {None}:
            whole.captions = by_span.get(None, [])
            spans = [] if whole.captions else _spans(columns, cells, where)
            found = [replace(whole, captions=[], span=span) for span in spans] or [whole]
        else:
            if source:
                whole = replace(whole, source=source, aliases=tuple(name for name in whole.aliases if name != source))
            found = [replace(whole, captions=captions, span=span) for span, captions in by_span.items()]
        if columns.rate is not None and (rate := seconds_of(cells[columns.rate])):
            self._from_frames(found, rate)
        self._clips += [(mention, source) for mention in found if source]
        return found

    def _from_frames(self, mentions: list[Mention], rate: float) -> None:
        if (spans := [one.span for one in mentions if one.span]) and all(at % 1 == 0 for span in spans for at in span):
            self.notes[
                f"{self.path}: whole times beside a frame rate and a frame count are taken for frame numbers."
            ] = None
            for mention in mentions:
                mention.span = mention.span and (round(mention.span[0] / rate, 3), round(mention.span[1] / rate, 3))

    def _timed(self, columns: Columns, cells: Sequence, where: str) -> list[Timed]:
        """Each caption with its span. A list of times goes with a list of captions, item by item."""
        values = [cells[at] for at in columns.captions]
        if len(values) > 1:  # with columns caption1, caption2, ..., a video need not fill them all
            values = [value for value in values if value] or [""]
        items = [item for value in values for item in (self._answers(value) if isinstance(value, list) else [value])]
        spans = _spans(columns, cells, where)
        if len(spans) > 1 and len(items) == 1:
            items *= len(spans)
        if len(spans) > 1 and items and len(spans) != len(items):
            raise InputError(f"{where}: {len(spans)} pairs of times for {len(items)} captions. Give one for each.")
        spans = spans if len(spans) > 1 else [spans[0] if spans else None] * len(items)
        return [
            (own or span, caption)
            for item, span in zip(items, spans, strict=False)
            for own, caption in self._item(item, where)
        ]

    def _item(self, item: object, where: str) -> Iterator[Timed]:
        if isinstance(item, dict):
            inner = replace(self.settings, video_field="")
            columns = find_columns(tuple(item), inner)
            columns = columns if columns.captions else find_columns(tuple(item), replace(inner, caption_field=""))
            if columns.captions:
                yield from self._timed(columns, list(item.values()), where)
                return
        caption, span = without_times(clean_caption(item, where), where)
        yield span, caption

    def _answers(self, items: list) -> list:
        """Of a chat's turns, the assistant's first. Any other list is left as it is."""
        if not items or not all(
            isinstance(turn, dict) and turn.keys() & {"from", "role"} and turn.keys() & {"value", "content"}
            for turn in items
        ):
            return items
        said = [turn for turn in items if str(turn.get("from") or turn.get("role")).lower() in _ASSISTANTS]
        if len(said) > 1:
            self.notes[f"{self.path}: where the assistant has several turns, only the first is taken."] = None
        answers = [turn.get("value") or turn.get("content") for turn in said[:1]]
        return [part for answer in answers for part in (answer if isinstance(answer, list) else [answer])] or [""]


def _spans(columns: Columns, cells: Sequence, where: str) -> list[Span | None]:
    if columns.start is not None and columns.end is not None:
        starts, ends = (
            value if isinstance(value, list) else [value] for value in (cells[columns.start], cells[columns.end])
        )
        if len(starts) != len(ends):
            raise InputError(f"{where}: {len(starts)} start times and {len(ends)} end times.")
        return [span_of(start, end, where, columns.unit) for start, end in zip(starts, ends, strict=True)]
    pairs = next(filter(None, (pairs_in(cells[at]) for at in columns.pairs)), [])
    return [span_of(start, end, where) for start, end in pairs]


def _walk(value: object, path: Sequence[str]) -> list:
    """All that a path leads to, through every item of the lists on its way."""
    if isinstance(value, list):
        return [found for item in value for found in _walk(item, path)]
    if not path:
        return [value]
    return _walk(value[path[0]], path[1:]) if isinstance(value, dict) and path[0] in value else []
