"""A dataset and settings small enough to train in a second or two, with no weights to fetch."""

import csv

from tests.support.videos import write_video

SETTINGS = """
steps = 4
streams = { motion = "frame-difference", sound = "log-mel" }
inputs.standardise = true
extract = { fixed_batches = true, workers = 1 }
words.max_words = 8
sbat = { width = 16, heads = 2, encoder_blocks = 1, decoder_blocks = 1, word_width = 16 }
tdam = { width = 16, word_width = 16, dropout = 0.1 }
train = { epochs = 8, batch_size = 4, captions_per_video = 2, learning_rate = 0.01 }
"""
SPLITS = ["train"] * 8 + ["val"] * 2 + ["test"] * 2


def captions_of(number):
    """Odd clips have sound."""
    manner = "loudly" if number % 2 else "in silence"
    return [f"A clock ticks {manner}.", f"the bars flicker {manner}"]


def write_dataset(folder):
    """Returns the videos' folder, the caption file and the settings file."""
    rows = [("video", "caption", "split")]
    for number, split in enumerate(SPLITS):
        write_video(folder / "videos" / f"clip{number:02}.mp4", sound=bool(number % 2), seed=number)
        rows += [(f"clip{number:02}", caption, split) for caption in captions_of(number)]
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / "tiny.toml").write_text(SETTINGS)
    return folder / "videos", folder / "captions.csv", folder / "tiny.toml"


def corpus_of(settings, videos, captions, cache):
    """Extract without Prefect."""
    from data.dataset import load_dataset
    from pipeline import extract
    from pipeline.corpus import Corpus
    from pipeline.streams import Stream

    dataset, streams = load_dataset([captions], videos), [Stream(name, settings.steps) for name in settings.extractors]
    plan = extract.plan({clip.id: clip.path for clip in dataset.clips.values()}, streams, settings.extract, cache)
    for group in plan.groups:
        extract.extract_group(group, settings.extract, cache)
    return Corpus(dataset, [extract.manifest(plan, stream, cache) for stream in streams], {})
