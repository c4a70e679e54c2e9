"""The dataset of a flow, checked before any long work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data.datasets.check import check_dataset
from data.datasets.dataset import Dataset, load_dataset
from data.datasets.standard_splits import SPLITS
from data.digests import file_digests
from data.errors import InputError

_ALL_TEST = "The caption files name no test split, so every video is scored, even any that the model was trained on."


def checked_dataset(
    captions: Sequence[Path], videos: Path | None, cache: Path, limit: int = 0, for_training: bool = True
) -> tuple[Dataset, list[str]]:
    """The dataset and the warnings about it.

    Without training there is nothing to hold out from, so clips for which the files name no test split are all test.
    """
    dataset = load_dataset(captions, videos, limit or None)
    if not for_training and (dataset.split_hashed or not dataset.split("test")):
        clips = {video: replace(clip, split="test") for video, clip in dataset.clips.items()}
        dataset = replace(dataset, clips=clips, contested=[], notes=[*dataset.notes, _ALL_TEST])
    digests = file_digests([clip.path for clip in dataset.clips.values() if clip.path], cache)
    summary = check_dataset(dataset, digests, needs=SPLITS if for_training else ["test"])
    if summary.errors:
        raise InputError("\n".join(summary.errors))
    if not for_training:
        dataset = replace(
            dataset, clips={video: clip for video, clip in dataset.clips.items() if clip.split != "train"}
        )
    return dataset, summary.warnings
