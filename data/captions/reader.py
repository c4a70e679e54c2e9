"""From a table's rows and from JSON records, which are read alike, to what they say of each clip."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from reelcap.data.captions.conventions import are_chunk_votes, are_key_frame_captions, summary_of, voted_span
from reelcap.data.captions.fields import Columns, find_columns
from reelcap.data.captions.hints import holds_sentences, missing_field, passed_over
from reelcap.data.captions.records import Contents, Mention, settle_clip_names, settle_cut_files
from reelcap.data.captions.times import pairs_in, seconds_of, span_of, without_times
from reelcap.data.captions.values import (
    MAX_CAPTION_CHARACTERS,
    clean_caption,
    clean_name,
    cut_to_limit,
    known_split,
    one_line,
    split_in_path,
    split_named,
)
from reelcap.data.errors import InputError
from reelcap.data.ids import without_extension
from reelcap.data.settings import DataSettings
from reelcap.data.spans import Span

Where = Callable[[int], str]
"""A row's place for a message, from its number."""
TimedCaption = tuple[Span | None, str]
_SAMPLED_MENTIONS = 200
_SAMPLED_HEADERS = 20
_ASSISTANTS = ("gpt", "assistant", "model", "bot")


class Reader:
    """Gathers one file's mentions and notes: give it rows or records, and then ask for its `contents`."""

    def __init__(self, path: Path, settings: DataSettings) -> None:
        self.path = path
        self.settings = settings
        self.mentions: list[Mention] = []
        self._notes: list[str] = []
        self._samples: dict[tuple[str, ...], dict[str, object]] = {}
        """By header: each field's first value among the first mentions."""
        self._named_clips: list[tuple[Mention, str]] = []
        """The clips that have a name of their own, each with its video's name."""
        self._latest: dict[object, tuple[object, list[str]]] = {}
        """By a video's name as written: what its latest row was about, and that mention's captions."""

    def note(self, text: str) -> None:
        """Add a note for the user, unless it is there already."""
        if text not in self._notes:
            self._notes.append(text)

    def contents(self, form: str) -> Contents:
        """All that was gathered, with notes on the fields that were passed over."""
        settle_clip_names(self._named_clips)
        settle_cut_files(self.mentions)
        for header, sample in self._samples.items():
            for note in passed_over(sample, find_columns(header, self.settings), self.settings, str(self.path)):
                self.note(note)
        return Contents(form, self.mentions, notes=list(self._notes))

    def rows(
        self, header: tuple[str, ...], rows: Iterable[tuple[int, Sequence]], where: Where, split: str | None = None
    ) -> None:
        """Add a table's numbered rows. `split` is for those that name none.

        Most rows only add a plain caption to the clip of their video's last row. For speed, those skip other checks.
        """
        columns = find_columns(header, self.settings)
        clip_cells = itemgetter(*columns.about)
        video_column = columns.videos[0]
        caption_column = columns.captions[0] if len(columns.captions) == 1 else None
        for number, cells in rows:
            video = cells[video_column]
            caption: Any = None if caption_column is None else cells[caption_column]
            is_plain = type(caption) is str and type(video) is str and "##" not in caption
            about = (header, split, clip_cells(cells)) if is_plain else None
            if is_plain and video in self._latest:
                latest_about, captions = self._latest[video]
                if about == latest_about:
                    is_tidy = caption.isprintable() and "  " not in caption and len(caption) <= MAX_CAPTION_CHARACTERS
                    captions.append(caption.strip() if is_tidy else clean_caption(caption, where(number)))
                    continue
            self._sample(header, cells)
            mentions = self._add_row(columns, cells, where(number), split)
            if type(video) is str:
                self._latest[video] = (about, mentions[0].captions)

    def records(
        self, records: Iterable[object], where: Where, split: str | None = None, captioned: bool = True
    ) -> None:
        """Add JSON records. If they are said to be `captioned`, only those of a test split may lack a caption."""
        numbered = ((number, self.flattened(record, where, number)) for number, record in enumerate(records))
        for header, with_same_keys in groupby(numbered, lambda pair: tuple(pair[1])):
            columns = find_columns(header, self.settings)
            rest = iter(with_same_keys)
            first_number, first = next(rest)
            if not columns.videos:
                raise missing_field(first, self.settings, where(first_number), video=True)
            if captioned and not columns.captions and not self._is_bare_test_clip(first, columns, split):
                raise missing_field(first, self.settings, where(first_number), video=False)
            rows = ((number, list(record.values())) for number, record in chain([(first_number, first)], rest))
            self.rows(header, rows, where, split)

    def flattened(self, record: object, where: Where = str, number: int = 0) -> dict:
        """`record` with its nested video and captions brought to the top, where `find_columns` looks for them.

        What a dotted path of the settings leads to becomes a field of that name.
        """
        if not isinstance(record, dict):
            raise InputError(
                f'{where(number)}: expected an object such as {{"video": ..., "caption": ...}}, not {record!r:.60}.'
            )
        video_field = self.settings.video_field
        if "." in video_field and video_field not in record and (names := _walk(record, video_field.split("."))):
            record = record | {video_field: names[0]}
        if self.settings.caption_field:
            return _with_nested_captions(record, self.settings.caption_field)
        if not self.holds_caption(record):
            for key, value in record.items():  # such as YouCook2's `annotations`
                if isinstance(value, list) and value and self.holds_caption(value[0]):
                    return {name: field for name, field in record.items() if name != key} | {"captions": value}
        return record

    def holds_caption(self, value: object) -> bool:
        """Whether a JSON value is an object with a field for captions."""
        return isinstance(value, dict) and bool(find_columns(tuple(value), self.settings).captions)

    def _is_bare_test_clip(self, record: Mapping[str, object], columns: Columns, split: str | None) -> bool:
        """Whether a record is of the test split and holds no sentence, as those are that a challenge publishes."""
        own_split = None if columns.split is None else split_named(str(list(record.values())[columns.split]))
        return (own_split or split or split_in_path(self.path)) == "test" and not holds_sentences(record)

    def _sample(self, header: tuple[str, ...], cells: Sequence) -> None:
        """Keep each field's first value among the first rows, for the notes on fields that are passed over."""
        is_new_header = header not in self._samples and len(self._samples) < _SAMPLED_HEADERS
        if is_new_header or len(self.mentions) < _SAMPLED_MENTIONS:
            sample = self._samples.setdefault(header, dict.fromkeys(header))
            sample |= {key: cell for key, cell in zip(header, cells, strict=True) if not sample[key]}

    def _add_row(self, columns: Columns, cells: Sequence, where: str, split: str | None) -> list[Mention]:
        """Add and return a row's mentions: one for each of its spans, or else one for its whole video."""
        whole, source = _whole_video(columns, cells, where, split)
        by_span: dict[Span | None, list[str]] = {}
        for span, caption in self._timed_captions(columns, cells, where):
            by_span.setdefault(span if self.settings.spans else None, []).append(caption)
        if any(by_span):  # some caption has a span
            if source:
                whole = replace(whole, source=source, aliases=tuple(name for name in whole.aliases if name != source))
            mentions = [replace(whole, captions=captions, span=span) for span, captions in by_span.items()]
        elif not by_span and (spans := _spans(columns, cells, where)):
            mentions = [replace(whole, captions=[], span=span) for span in spans]
        else:
            whole.captions = by_span.get(None, [])
            mentions = [whole]
        if columns.frame_rate is not None and (frame_rate := seconds_of(cells[columns.frame_rate])):
            self._frames_to_seconds(mentions, frame_rate)
        if source:
            self._named_clips += [(mention, source) for mention in mentions]
        self.mentions += mentions
        return mentions

    def _frames_to_seconds(self, mentions: list[Mention], frame_rate: float) -> None:
        """If the mentions' times are all whole, take them for frame numbers and convert them in place."""
        times = [time for mention in mentions if mention.span for time in mention.span]
        if not times or not all(time % 1 == 0 for time in times):
            return
        self.note(f"{self.path}: whole times beside a frame rate and a frame count are taken for frame numbers.")
        for mention in mentions:
            if mention.span:
                start, end = mention.span
                mention.span = (round(start / frame_rate, 3), round(end / frame_rate, 3))

    def _timed_captions(self, columns: Columns, cells: Sequence, where: str) -> list[TimedCaption]:
        """Each caption of a row with its span. A list of times goes with a list of captions, item by item."""
        items = self._caption_items(columns, cells)
        spans = _spans(columns, cells, where)
        if not items:
            return []
        if len(items) == 1 and columns.has_times and are_chunk_votes(spans, columns.has_didemo_fields):
            self.note(f"{self.path}: `times` count chunks of 5 s, as DiDeMo's do. The commonest choice is the span.")
            spans = [voted_span(list(filter(None, spans)))]
        if len(spans) <= 1:
            spans = [spans[0] if spans else None] * len(items)
        elif len(items) == 1:
            items = items * len(spans)
        elif len(spans) != len(items):
            raise InputError(f"{where}: {len(spans)} pairs of times for {len(items)} captions. Give one for each.")
        timed = []
        for item, row_span in zip(items, spans, strict=True):
            for own_span, caption in self._captions_in(item, where):
                timed.append((own_span or row_span, caption))
        return timed

    def _caption_items(self, columns: Columns, cells: Sequence) -> list:
        """What a row's caption fields hold, as one list of texts or of records within the record."""
        values = [cells[position] for position in columns.captions]
        if len(values) > 1:  # with columns caption1, caption2, ..., a video need not fill them all
            values = [value for value in values if value] or [""]
        items = []
        for value in values:
            if _is_chat(value):
                items += self._first_answer(value)
            elif are_key_frame_captions(value):
                items.append(self._summary(value))
            else:
                items += _as_list(value)
        return items

    def _captions_in(self, item: object, where: str) -> list[TimedCaption]:
        """The captions in one item of a caption field, which is a text or a record, each with any span of its own."""
        if isinstance(item, dict):
            settings = replace(self.settings, video_field="")
            columns = find_columns(tuple(item), settings)
            if not columns.captions:
                columns = find_columns(tuple(item), replace(settings, caption_field=""))
            if columns.captions:
                return self._timed_captions(columns, list(item.values()), where)
        caption, span = without_times(clean_caption(item, where), where)
        return [(span, caption)]

    def _first_answer(self, turns: list[dict]) -> list:
        """The parts of the assistant's first turn in a chat, or one empty caption if it says nothing."""
        answers = [turn for turn in turns if str(turn.get("from") or turn.get("role")).lower() in _ASSISTANTS]
        if not answers:
            return [""]
        if len(answers) > 1:
            self.note(f"{self.path}: where the assistant has several turns, only the first is taken.")
        parts = _as_list(answers[0].get("value") or answers[0].get("content"))
        return parts or [""]

    def _summary(self, key_frame_captions: list[dict]) -> object:
        """ShareGPT4Video's caption of the whole video. Many are too long, and users cannot shorten them all."""
        self.note(f"{self.path}: of each video's captions, only the summary is taken, whose `idx` is -1.")
        summary = summary_of(key_frame_captions)
        if isinstance(summary, str) and len(summary) > MAX_CAPTION_CHARACTERS:
            self.note(
                f"{self.path}: summaries beyond {MAX_CAPTION_CHARACTERS:,} characters are cut at a sentence's end."
            )
            return cut_to_limit(one_line(summary))
        return summary


def _whole_video(columns: Columns, cells: Sequence, where: str, split: str | None) -> tuple[Mention, str]:
    """A row's mention without captions or span; and, if the row names a clip of a long video, that video's name."""

    def text(position: int | None) -> str:
        return "" if position is None else clean_name(cells[position], where)

    video = text(columns.videos[0])
    if not video:
        raise InputError(f"{where}: no video id. Every caption needs one; fill it in, also under merged cells.")
    other_names = {position: text(position) for position in columns.videos[1:] if isinstance(cells[position], str)}
    mention = Mention(
        video,
        split=known_split(text(columns.split), where) or split,
        category=text(columns.category) or None,
        group=text(columns.group) or None,
        aliases=tuple(name for name in other_names.values() if name != without_extension(name)),
        duration=None if columns.duration is None else seconds_of(cells[columns.duration]),
    )
    source = "" if columns.source is None else other_names.get(columns.source, "")
    return mention, source


def _spans(columns: Columns, cells: Sequence, where: str) -> list[Span | None]:
    """A row's spans: from its start and end fields, or else from the first field that holds pairs of times."""
    if columns.start is not None and columns.end is not None:
        starts = _as_list(cells[columns.start])
        ends = _as_list(cells[columns.end])
        if len(starts) != len(ends):
            raise InputError(f"{where}: {len(starts)} start times and {len(ends)} end times.")
        return [span_of(start, end, where, columns.unit) for start, end in zip(starts, ends, strict=True)]
    for position in columns.pairs:
        if pairs := pairs_in(cells[position]):
            return [span_of(start, end, where) for start, end in pairs]
    return []


def _is_chat(value: object) -> bool:
    """Whether a value is a list of turns, each with a speaker and what was said, as in LLaVA's files."""
    if not isinstance(value, list) or not value:
        return False
    return all(
        isinstance(turn, dict) and turn.keys() & {"from", "role"} and turn.keys() & {"value", "content"}
        for turn in value
    )


def _as_list(value: object) -> list:
    return value if isinstance(value, list) else [value]


def _with_nested_captions(record: dict, field: str) -> dict:
    """`record` with a field named by this dotted path, which lists the inner records that the path ends in."""
    if "." not in field or field in record:
        return record
    *parents, leaf = field.split(".")
    if parents[0] not in record:
        return record
    holders = [inner for inner in _walk(record, parents) if isinstance(inner, dict) and leaf in inner]
    if holders:
        return record | {field: [holder | {field: holder[leaf]} for holder in holders]}
    if not record[parents[0]]:  # a task that nobody has captioned yet has an empty list
        return record | {field: ""}
    return record


def _walk(value: object, path: Sequence[str]) -> list:
    """All that a path of keys leads to, through every item of the lists on its way."""
    if isinstance(value, list):
        return [leaf for item in value for leaf in _walk(item, path)]
    if not path:
        return [value]
    if isinstance(value, dict) and path[0] in value:
        return _walk(value[path[0]], path[1:])
    return []
