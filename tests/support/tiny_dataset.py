"""A dataset and settings small enough to train in a second or two, with no weights to fetch."""

import csv
from dataclasses import dataclass
from pathlib import Path

from tests.support.user import REELCAP
from tests.support.videos import write_video

SETTINGS = """
steps = 4
streams = { motion = "frame-difference", sound = "log-mel" }
inputs.standardise = true
extract = { fixed_batches = true, workers = 1, device = "cpu" }
machine.device = "cpu"
words.max_words = 8
sbat = { width = 16, heads = 2, encoder_blocks = 1, decoder_blocks = 1, word_width = 16 }
tdam = { width = 16, word_width = 16, dropout = 0.1 }
train = { epochs = 8, batch_size = 4, captions_per_video = 2, learning_rate = 0.01 }
"""
SPLITS = ["train"] * 8 + ["val"] * 2 + ["test"] * 2
HOSTILE = "a <img src=x onerror=alert(1)> | ![x](y) **clip**"
FOUR_GROUPS = "extract.group_size=3"


@dataclass(frozen=True)
class TinyDataset:
    videos: Path
    captions: Path
    preset: Path

    def command(self, out, *options):
        given = ["run", self.preset, "--videos", self.videos, "--captions", self.captions, "--out", out, *options]
        return [REELCAP, *map(str, given)]


def write_dataset(folder):
    """Odd clips have sound, and their captions say so. The last clip's first caption is markup."""
    tiny, rows = TinyDataset(folder / "videos", folder / "captions.csv", folder / "tiny.toml"), []
    for number, split in enumerate(SPLITS):
        write_video(tiny.videos / f"clip{number:02}.mp4", sound=bool(number % 2), seed=number)
        manner = "loudly" if number % 2 else "in silence"
        captions = [HOSTILE] * (number == len(SPLITS) - 1) + [f"A clock ticks {manner}.", f"the bars flicker {manner}"]
        rows += [(f"clip{number:02}", caption, split) for caption in captions]
    with tiny.captions.open("w", newline="") as file:
        csv.writer(file).writerows([("video", "caption", "split"), *rows])
    tiny.preset.write_text(SETTINGS)
    return tiny


def corpus_of(settings, videos, captions, cache):
    """Extract without Prefect."""
    from reelcap.pipeline.features.checked_dataset import fitted_dataset
    from reelcap.pipeline.features.corpus import Corpus
    from reelcap.pipeline.features.groups import extract_group
    from reelcap.pipeline.features.identity import streams_of
    from reelcap.pipeline.features.plan import manifest, plan

    (dataset, _), streams = fitted_dataset([captions], videos, cache, settings=settings.data), streams_of(settings)
    spans = {clip.id: clip.span for clip in dataset.clips.values() if clip.span}
    planned = plan(
        {clip.id: clip.path for clip in dataset.clips.values()}, streams, settings.extract, cache, spans=spans
    )
    for group in planned.groups:
        extract_group(group, settings.extract, cache)
    return Corpus(dataset, [manifest(planned, stream, cache) for stream in streams], {})
