"""What a dataset holds, and what is wrong with it, before any long work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.datasets.dataset import Clip, Dataset
from reelcap.data.datasets.standard_splits import SPLITS
from reelcap.data.ids import counted_note, some
from reelcap.data.text.words import WordCounter
from reelcap.data.video.files import without_videos

FEW_VIDEOS = 20  # with fewer, CIDEr's word weights are mostly chance
TOO_FEW = "CIDEr means little on too few videos"
FOR_TRAINING = ("train", "val")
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
    """`digests` reveal copies of one video under several names. `needs` are the splits that must not be empty."""
    clips = list(dataset.clips.values())
    counter, lengths = WordCounter(), dict[str, list[int]]()
    lengths |= {clip.id: counter.lengths(clip.captions) for clip in clips if clip.split == "train"}
    vocabulary = len(counter.words)
    lengths |= {clip.id: counter.lengths(clip.captions) for clip in clips if clip.split != "train"}
    wordless = [name for name, counts in lengths.items() if 0 in counts]
    captions = sum(map(len, lengths.values()))
    missing = [clip.id for clip in clips if dataset.videos and not clip.path and clip.id not in dataset.ambiguous]
    uncaptioned = [str(path) for path in dataset.uncaptioned]
    sizes = Counter(clip.split for clip in clips)
    # Papers are compared on a standard split as it is, so copies across its splits do not stop a run.
    copies = _copies(clips, digests or {})
    tolerated, leaked = (copies, []) if dataset.published_split else ([], copies)
    warnings = [
        *dataset.notes,
        *counted_note("Captions without a video, left out", missing),
        *counted_note("Videos without captions, left out", uncaptioned),
        *counted_note(
            "Ids that a spreadsheet seems to have changed", _mangled(dataset), "Import the id column as text."
        ),
        *counted_note("Captions without a word", wordless),
        *counted_note("Groups in more than one split", _straddling((clip.group, clip) for clip in clips if clip.group)),
        *counted_note("Videos with spans in more than one split", _parted(clips), "Their scores may be too high."),
        *counted_note("The same video in two parts of the standard split", tolerated),
        *_small_splits(dataset, needs),
    ]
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
        missing=missing,
        uncaptioned=uncaptioned,
        files={str(path): form for path, form in dataset.forms.items()},
        warnings=warnings,
        errors=[
            *_ambiguities(dataset),
            *_leaks(dataset.contested + leaked),
            *_empty_splits(dataset, needs),
            *_wordless_splits(dataset, lengths),
        ],
    )


def _usable(dataset: Dataset, split: str) -> int:
    return sum(1 for clip in dataset.split(split) if clip.path or dataset.videos is None)


def _mangled(dataset: Dataset) -> list[str]:
    padded = {path.stem.lstrip("0"): path.name for path in dataset.uncaptioned if re.fullmatch(r"0\d+", path.stem)}
    without_file = [clip.id for clip in dataset.clips.values() if not clip.path]
    lost_zeros = [f"{video} (for {padded[video]}?)" for video in without_file if video in padded]
    return [video for video in without_file if _MANGLED.fullmatch(video)] + lost_zeros


def _straddling(keyed: Iterable[tuple[object, Clip]]) -> list[str]:
    """Clips that have the same key and different splits."""
    by_key: dict[object, dict[str, str]] = defaultdict(dict)
    for key, clip in keyed:
        by_key[key].setdefault(clip.split, f"{clip.id} ({clip.split})")
    return [" = ".join(named.values()) for named in by_key.values() if len(named) > 1]


def _small_splits(dataset: Dataset, needs: Sequence[str]) -> Iterator[str]:
    small = []
    for split in ("val", "test"):
        clips = dataset.split(split)
        if split not in needs and (split == "val" or "train" not in needs):
            continue
        if not clips and split not in needs:
            yield "There is no test split, so only validation is scored, and predictions.json is empty."
        elif clips and split not in needs and not _usable(dataset, split):
            yield f"None of the test split's videos is in {dataset.videos}, so only validation is scored."
        elif any(clip.captions for clip in clips) and 0 < (size := _usable(dataset, split)) < FEW_VIDEOS:
            small.append(f"the {split} split has {size}")
    if small:
        yield f"{TOO_FEW}: {' and '.join(small)}. It needs {FEW_VIDEOS} or more, and is always 0 on one."


def _ambiguities(dataset: Dataset) -> list[str]:
    clashes = [f"{video} ({' and '.join(map(str, paths))})" for video, paths in dataset.ambiguous.items()]
    return counted_note(
        "Two files with one id", clashes, "Remove one, or write its folder or extension in the captions."
    )


def _copies(clips: Sequence[Clip], digests: Mapping[Path, str]) -> list[str]:
    return _straddling(((digests.get(clip.path, clip.path), clip.span), clip) for clip in clips if clip.path)


def _parted(clips: Sequence[Clip]) -> list[str]:
    timed = {clip.video for clip in clips if clip.span}
    splits = {(clip.video, clip.split) for clip in clips if clip.video in timed}
    return sorted(video for video, count in Counter(video for video, _ in splits).items() if count > 1)


def _leaks(videos: Sequence[str]) -> list[str]:
    advice = "Scores would be too high. Keep each in one split; copies stay together if they share a `group`."
    return counted_note("The same video in two splits", videos, advice)


def _empty_splits(dataset: Dataset, needs: Sequence[str]) -> Iterator[str]:
    if dataset.videos and not any(clip.path for clip in dataset.clips.values()):
        if not dataset.clips:
            yield "No clip is left."
        elif not dataset.ambiguous:
            names = some(path.name for path in dataset.uncaptioned)
            found = f"its videos are {names}" if names else f"it {without_videos(dataset.videos)}"
            yield f"No caption's id ({some(dataset.clips)}) names a video in {dataset.videos}; {found}."
        return
    for split in needs:
        if not dataset.split(split):
            yield f"The {split} split is empty. Add its caption file, more videos, or rows whose split is {split}."
        elif not _usable(dataset, split):
            yield f"The {split} split is empty: none of its videos is in {dataset.videos}."


def _wordless_splits(dataset: Dataset, lengths: Mapping[str, list[int]]) -> Iterator[str]:
    for split in SPLITS:
        clips = [clip for clip in dataset.split(split) if clip.captions]
        if clips and not any(any(lengths[clip.id]) for clip in clips):
            yield (
                f"No caption of the {split} split has a word in it: that of {clips[0].id} is "
                f"{clips[0].captions[0]!r:.40}. Write captions for it, or name their field with --caption-field."
            )
