"""What a dataset holds, and what is wrong with it, before any long work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.datasets.dataset import Clip, Dataset
from reelcap.data.datasets.standard_splits import SPLITS
from reelcap.data.ids import counted_note, some
from reelcap.data.mirrors import with_addresses
from reelcap.data.text.words import WordCounter
from reelcap.data.video.files import without_videos

FEW_VIDEOS = 20  # with fewer, CIDEr's word weights are mostly chance
TOO_FEW = "CIDEr means little on too few videos"
FOR_TRAINING = ("train", "val")
_LEAK_ADVICE = "Scores would be too high. Keep each in one split; copies stay together if they share a `group`."
# What spreadsheets make of -4wsuPCjDBc_5_15, of long numbers, and of ids such as 1-2.
_MANGLED = re.compile(
    r"#(NAME\?|REF!|VALUE!|N/A)|Err:\d+|['=][-+].*|\d([.,]\d+)?E\+\d+|\d+\.0+"
    r"|\d{1,2}-[A-Z][a-z]{2}(-\d+)?|[A-Z][a-z]{2}-\d\d|\d{1,2}[./]\d{1,2}[./]\d{2,4}"
)


@dataclass(frozen=True)
class DatasetSummary:
    videos: int
    clips: int  # spans and whole files that have captions
    captions: int
    splits: dict[str, int]  # clips in each
    split_origin: str
    standard: str | None
    vocabulary: int  # different words in the training split
    words_per_caption: float
    longest_caption: int  # in words
    missing: list[str]  # ids with captions and no file
    uncaptioned: list[str]  # files with no captions
    files: dict[str, str]  # the form of each file read
    warnings: list[str]
    errors: list[str]  # these would make training or scores wrong or impossible
    lengths: dict[str, list[int]] = field(repr=False)  # by clip, each caption's words

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "lengths"}


def check_dataset(
    dataset: Dataset, digests: Mapping[Path, str] | None = None, needs: Sequence[str] = FOR_TRAINING
) -> DatasetSummary:
    """Count what a dataset holds, and list its warnings and errors.

    `digests` reveal copies of one video under several names. `needs` are the splits that must not be empty.
    """
    clips = list(dataset.clips.values())
    counter = WordCounter()
    lengths = {clip.id: counter.lengths(clip.captions) for clip in clips if clip.split == "train"}
    vocabulary = len(counter.words)  # before the counter sees the other splits
    lengths |= {clip.id: counter.lengths(clip.captions) for clip in clips if clip.split != "train"}
    captions = sum(map(len, lengths.values()))
    sizes = Counter(clip.split for clip in clips)
    leak_warnings, leak_errors = leaks(dataset, digests or {})
    warnings = [*_warnings(dataset, lengths), *leak_warnings, *_small_splits(dataset, needs)]
    errors = [*_ambiguities(dataset), *leak_errors, *_empty_splits(dataset, needs), *_wordless_splits(dataset, lengths)]
    return DatasetSummary(
        videos=len({clip.video or clip.id for clip in clips}),
        clips=sum(bool(clip.captions) for clip in clips),
        captions=captions,
        splits={split: sizes[split] for split in SPLITS},
        split_origin=dataset.split_origin,
        standard=dataset.standard,
        vocabulary=vocabulary,
        words_per_caption=round(sum(map(sum, lengths.values())) / max(1, captions), 1),
        longest_caption=max((max(counts) for counts in lengths.values() if counts), default=0),
        lengths=lengths,
        missing=_missing_videos(dataset),
        uncaptioned=_shown(dataset.uncaptioned),
        files=dict(zip(_shown(dataset.forms), dataset.forms.values(), strict=True)),
        warnings=_shown(warnings),
        errors=_shown(errors),
    )


def leaks(dataset: Dataset, digests: Mapping[Path, str]) -> tuple[list[str], list[str]]:
    """The warnings and the errors on videos that are in two splits. `digests` reveal copies under other names."""
    in_two_splits = list(dataset.contested)
    copies = _copies_across_splits(list(dataset.clips.values()), digests)
    warnings = []
    if dataset.published_split:  # papers are compared on it as it is, so its copies do not stop a run
        warnings = counted_note("The same video in two parts of the standard split", copies)
    else:
        in_two_splits += copies
    return warnings, counted_note("The same video in two splits", in_two_splits, _LEAK_ADVICE)


def _shown(texts: Iterable[str | Path]) -> list[str]:
    return [with_addresses(str(text)) for text in texts]


def _warnings(dataset: Dataset, lengths: Mapping[str, list[int]]) -> list[str]:
    """The dataset's own notes, and warnings on what is left out, misspelled or shared between splits."""
    clips = list(dataset.clips.values())
    wordless = [clip for clip, counts in lengths.items() if 0 in counts]
    parted_groups = _in_several_splits((clip.group, clip) for clip in clips if clip.group)
    return [
        *dataset.notes,
        *counted_note("Captions without a video, left out", _missing_videos(dataset)),
        *counted_note("Videos without captions, left out", _shown(dataset.uncaptioned)),
        *counted_note(
            "Ids that a spreadsheet seems to have changed", _mangled_ids(dataset), "Import the id column as text."
        ),
        *counted_note("Captions without a word", wordless),
        *counted_note("Groups in more than one split", parted_groups),
        *counted_note(
            "Videos with spans in more than one split", _parted_videos(clips), "Their scores may be too high."
        ),
    ]


def _missing_videos(dataset: Dataset) -> list[str]:
    """The ids that fit no file in the videos' folder, if a folder was given."""
    if not dataset.videos:
        return []
    return [clip.id for clip in dataset.clips.values() if not clip.path and clip.id not in dataset.ambiguous]


def _usable_count(dataset: Dataset, split: str) -> int:
    """How many of a split's clips have a file. All count if no folder of videos was given."""
    return sum(1 for clip in dataset.split(split) if clip.path or dataset.videos is None)


def _mangled_ids(dataset: Dataset) -> list[str]:
    """The ids without a file that look like a spreadsheet's work: an error, a date, or a number without its zeros."""
    padded = {path.stem.lstrip("0"): path.name for path in dataset.uncaptioned if re.fullmatch(r"0\d+", path.stem)}
    without_file = [clip.id for clip in dataset.clips.values() if not clip.path]
    lost_zeros = [f"{video} (for {padded[video]}?)" for video in without_file if video in padded]
    return [video for video in without_file if _MANGLED.fullmatch(video)] + lost_zeros


def _in_several_splits(keyed: Iterable[tuple[object, Clip]]) -> list[str]:
    """A text such as "a (train) = b (test)" for each key whose clips are in different splits."""
    by_key: dict[object, dict[str, str]] = defaultdict(dict)
    for key, clip in keyed:
        by_key[key].setdefault(clip.split, f"{clip.id} ({clip.split})")
    return [" = ".join(by_split.values()) for by_split in by_key.values() if len(by_split) > 1]


def _copies_across_splits(clips: Sequence[Clip], digests: Mapping[Path, str]) -> list[str]:
    """The clips in different splits that are the same span of the same content, named for a message."""
    return _in_several_splits(((digests.get(clip.path, clip.path), clip.span), clip) for clip in clips if clip.path)


def _parted_videos(clips: Sequence[Clip]) -> list[str]:
    """The videos that have spans, and whose clips are not all in one split."""
    with_spans = {clip.video for clip in clips if clip.span}
    splits = defaultdict(set)
    for clip in clips:
        if clip.video in with_spans:
            splits[clip.video].add(clip.split)
    return sorted(video for video in splits if len(splits[video]) > 1)


def _small_splits(dataset: Dataset, needs: Sequence[str]) -> Iterator[str]:
    """Warnings on the splits that will be scored, if they are missing or too small for CIDEr."""
    scored = [split for split in ("val", "test") if split in needs]
    if "train" in needs and "test" not in needs:  # a run scores the test split if there is one
        scored.append("test")
        if not dataset.split("test"):
            yield "There is no test split, so only validation is scored, and predictions.json is empty."
        elif not _usable_count(dataset, "test"):
            yield f"None of the test split's videos is in {dataset.videos}, so only validation is scored."
    small = []
    for split in scored:
        size = _usable_count(dataset, split)
        if 0 < size < FEW_VIDEOS and any(clip.captions for clip in dataset.split(split)):
            small.append(f"the {split} split has {size}")
    if small:
        yield f"{TOO_FEW}: {' and '.join(small)}. It needs {FEW_VIDEOS} or more, and is always 0 on one."


def _ambiguities(dataset: Dataset) -> list[str]:
    """An error for the ids that fit several files, if there are any."""
    clashes = [f"{video} ({' and '.join(map(str, paths))})" for video, paths in dataset.ambiguous.items()]
    return counted_note(
        "Two files with one id", clashes, "Remove one, or write its folder or extension in the captions."
    )


def _empty_splits(dataset: Dataset, needs: Sequence[str]) -> Iterator[str]:
    """An error for each needed split that has no usable clip, or a single one if no clip has a file."""
    if dataset.videos and not any(clip.path for clip in dataset.clips.values()):
        if not dataset.clips:
            yield "No clip is left."
        elif not dataset.ambiguous:
            names = some(path.name for path in dataset.uncaptioned)
            contents = f"its videos are {names}" if names else f"it {without_videos(dataset.videos)}"
            yield f"No caption's id ({some(dataset.clips)}) names a video in {dataset.videos}; {contents}."
        return
    for split in needs:
        if not dataset.split(split):
            yield f"The {split} split is empty. Add its caption file, more videos, or rows whose split is {split}."
        elif not _usable_count(dataset, split):
            yield f"The {split} split is empty: none of its videos is in {dataset.videos}."


def _wordless_splits(dataset: Dataset, lengths: Mapping[str, list[int]]) -> Iterator[str]:
    """An error for each split whose captions have no words. `lengths` counts each caption's, by clip."""
    for split in SPLITS:
        clips = [clip for clip in dataset.split(split) if clip.captions]
        if clips and not any(any(lengths[clip.id]) for clip in clips):
            yield (
                f"No caption of the {split} split has a word in it: that of {clips[0].id} is "
                f"{clips[0].captions[0]!r:.40}. Write captions for it, or name their field with --caption-field."
            )
