"""What a dataset holds, and what is wrong with it, before any long work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from data.datasets.dataset import Clip, Dataset
from data.datasets.standard_splits import SPLITS
from data.ids import some
from data.text.words import tokenize

FEW_VIDEOS = 20  # with fewer, CIDEr's word weights are mostly chance
# What spreadsheets make of -4wsuPCjDBc_5_15, of long numbers, and of ids such as 1-2.
_MANGLED = re.compile(
    r"#(NAME\?|REF!|VALUE!|N/A)|Err:\d+|['=][-+].*|\d([.,]\d+)?E\+\d+|\d+\.0+"
    r"|\d{1,2}-[A-Z][a-z]{2}(-\d+)?|[A-Z][a-z]{2}-\d\d|\d{1,2}[./]\d{1,2}[./]\d{2,4}"
)
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{8}")  # Thai, Lao, kana, Chinese characters


@dataclass(frozen=True)
class DatasetSummary:
    videos: int
    captions: int
    splits: dict[str, int]  # videos in each
    split_origin: str
    standard: str | None
    vocabulary: int  # different words in the training split
    words_per_caption: float
    missing: list[str]  # ids with captions and no file
    uncaptioned: list[str]  # files with no captions
    files: dict[str, str]  # the form of each file read
    warnings: list[str]
    errors: list[str]  # these would make training or scores wrong or impossible

    def to_json(self) -> dict[str, object]:
        return asdict(self)


def check_dataset(
    dataset: Dataset, digests: Mapping[Path, str] | None = None, needs: Sequence[str] = SPLITS
) -> DatasetSummary:
    """`digests` reveal copies of one video under several names. `needs` are the splits that must not be empty."""
    clips = list(dataset.clips.values())
    vocabulary: set[str] = set()
    lengths, wordless = [], []
    for clip in clips:
        for tokens in map(tokenize, clip.captions):
            lengths.append(len(tokens))
            vocabulary.update(tokens if clip.split == "train" else ())
            wordless += [] if tokens else [clip.id]
    missing = [clip.id for clip in clips if dataset.videos and not clip.path and clip.id not in dataset.ambiguous]
    uncaptioned = [str(path) for path in dataset.uncaptioned]
    sizes = Counter(clip.split for clip in clips)
    # Papers are compared on a standard split as it is, so copies across its splits do not stop a run.
    copies = _copies(clips, digests or {})
    tolerated, leaked = (copies, []) if dataset.published_split else ([], copies)
    warnings = [
        *dataset.notes,
        *_listed("Captions without a video, left out", missing),
        *_listed("Videos without captions, left out", uncaptioned),
        *_listed("Ids that a spreadsheet seems to have changed", _mangled(dataset), "Import the id column as text."),
        *_listed("Captions without a word", wordless),
        *_listed("Groups in more than one split", _straddling((clip.group, clip) for clip in clips if clip.group)),
        *_listed("The same video in two parts of the standard split", tolerated),
        *_unspaced(clips),
        *_small_splits(dataset, needs),
    ]
    return DatasetSummary(
        videos=len(clips),
        captions=len(lengths),
        splits={split: sizes[split] for split in SPLITS},
        split_origin=dataset.split_origin,
        standard=dataset.standard,
        vocabulary=len(vocabulary),
        words_per_caption=round(fmean(lengths), 1),
        missing=missing,
        uncaptioned=uncaptioned,
        files={str(path): form for path, form in dataset.forms.items()},
        warnings=warnings,
        errors=[*_ambiguities(dataset), *_leaks(dataset.contested + leaked), *_empty_splits(dataset, needs)],
    )


def _listed(what: str, names: Sequence[str], advice: str = "") -> list[str]:
    return [f"{what} ({len(names):,}): {some(names)}. {advice}".strip()] if names else []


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


def _unspaced(clips: Sequence[Clip]) -> Iterator[str]:
    if 2 * sum(bool(_UNSPACED_SCRIPT.search(clip.captions[0])) for clip in clips) > len(clips):
        yield "The captions have no spaces between words, so a whole phrase counts as one word. Put spaces in first."


def _small_splits(dataset: Dataset, needs: Sequence[str]) -> Iterator[str]:
    for split in ("val", "test"):
        if split in needs and 0 < (size := _usable(dataset, split)) < FEW_VIDEOS:
            yield f"The {split} split is small ({size}): CIDEr means little on fewer than {FEW_VIDEOS} videos."


def _ambiguities(dataset: Dataset) -> list[str]:
    clashes = [f"{video} ({' and '.join(map(str, paths))})" for video, paths in dataset.ambiguous.items()]
    return _listed("Two files with one id", clashes, "Remove one, or write its folder or extension in the captions.")


def _copies(clips: Sequence[Clip], digests: Mapping[Path, str]) -> list[str]:
    return _straddling((digests.get(clip.path, clip.path), clip) for clip in clips if clip.path)


def _leaks(videos: Sequence[str]) -> list[str]:
    advice = "Scores would be too high. Keep each in one split; copies stay together if they share a `group`."
    return _listed("The same video in two splits", videos, advice)


def _empty_splits(dataset: Dataset, needs: Sequence[str]) -> Iterator[str]:
    if dataset.videos and not any(clip.path for clip in dataset.clips.values()):
        found = f"its videos are {some(p.name for p in dataset.uncaptioned)}" if dataset.uncaptioned else "it has none"
        yield f"No caption's id ({some(dataset.clips)}) names a video in {dataset.videos}; {found}."
        return
    for split in needs:
        if not dataset.split(split):
            yield f"The {split} split is empty. Add its caption file, more videos, or rows whose split is {split}."
        elif not _usable(dataset, split):
            yield f"The {split} split is empty: none of its videos is in {dataset.videos}."
