"""A whole preset from video files to scores, stage by stage: python -m benchmarks.preset [PRESET] [--device cuda]

It starts from an empty store, and calls the stages in this process, so it needs no Prefect. Without --videos it renders
the demo's clips. Without --weights, extractors get seeded weights and words random vectors: the times hold, and the
scores mean nothing.
"""

import argparse
import logging
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import cycle, pairwise
from pathlib import Path

from benchmarks.clips import distinct_copy
from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.video.files import find_videos
from reelcap.extractors.registry import hub_model, spec
from reelcap.pipeline.features.checked_dataset import checked_dataset
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import streams_of
from reelcap.pipeline.features.plan import manifest, merged, plan
from reelcap.pipeline.log import log
from reelcap.pipeline.metrics import scoring
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import load_recipe
from reelcap.pipeline.storage.folders import HISTORY, SCORES, WEIGHTS_FOLDER
from reelcap.pipeline.storage.sealed import read
from reelcap.pipeline.tools.demo_clips import render_demo
from tests.support.checkpoints import write_seeded


@contextmanager
def timed(stage):
    start = time.perf_counter()
    details = []
    yield details.append
    print(f"| {stage} | {time.perf_counter() - start:.1f} s | {'; '.join(details)} |", flush=True)


def note_epoch(ends, done, total, history):
    ends.setdefault(len(history), time.perf_counter())


def run(recipe, videos, captions, cache):
    first = next(iter(recipe.values()))
    with timed("extract") as say:
        dataset = checked_dataset(captions, videos, cache, first.limit, settings=first.data)
        streams = list(dict.fromkeys(stream for settings in recipe.values() for stream in streams_of(settings)))
        planned = plan(
            {clip.id: clip.path for clip in dataset.clips.values() if clip.path}, streams, first.extract, cache
        )
        results = [extract_group(group, first.extract, cache) for group in merged(planned.groups, 1)]
        failed = {one.video: one.reason for part in (planned, *results) for one in part.failed}
        say(f"{sum(result.extracted for result in results):,} videos, {len(failed)} failed")
    for settings in recipe.values():
        corpus = Corpus(dataset, [manifest(planned, stream, cache) for stream in streams_of(settings)], failed)
        with timed(f"train {settings.model}") as say:
            ends = {}
            model = stages.train(settings, corpus, cache, partial(note_epoch, ends))
            if epochs := [end - start for start, end in pairwise(ends.values())]:
                say(f"{statistics.median(epochs):.1f} s an epoch")
            if settings.step2.epochs:
                model = stages.step2(settings, corpus, model, cache)
            say(f"{len(read(model, HISTORY)['epochs'])} epochs")
        with timed(f"predict {settings.model}"):
            predictions = stages.predict(settings, corpus, model, corpus.scored_splits, cache)
        with timed(f"score {settings.model}") as say:
            for split, scores in read(stages.score(corpus, predictions, cache), SCORES).items():
                say(f"{split} CIDEr {scores['values']['CIDEr']:.1f}")


def filled(videos, captions, folder):
    """A dataset of the captions' full size, from the few videos that are at hand."""
    folder.mkdir()
    for clip, video in zip(load_dataset(captions, None).clips, cycle(find_videos(videos).values()), strict=False):
        distinct_copy(video, folder / f"{clip}{video.suffix}")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="both")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--captions", type=Path, nargs="+")
    parser.add_argument("--weights", type=Path, metavar="CACHE", help="a cache folder that `reelcap fetch` has filled")
    parser.add_argument("--fill", action="store_true", help="give every captioned id a copy of one of the videos")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if bool(options.videos) != bool(options.captions):
        parser.error("give both --videos and --captions, or neither")
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    if not find_spec("pycocoevalcap"):
        print("pycocoevalcap is not installed, so METEOR is left out.\n")
        scoring.java_available = lambda: False

    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        overrides = [f"extract.device={options.device}", f"machine.device={options.device}"]
        videos, *captions = (options.videos, *options.captions) if options.videos else render_demo(cache / "clips")
        overrides += [] if options.videos else ["data.language=en"]  # since a GPU image has nothing to guess it with
        if options.fill:
            videos = filled(videos, captions, cache / "filled")
            print("The videos are copies of a few, so the scores mean nothing.\n")
        if options.weights:
            (cache / WEIGHTS_FOLDER).symlink_to((options.weights / WEIGHTS_FOLDER).absolute())
        else:
            names = {name for one in load_recipe(options.preset, options.set).values() for name in one.extractors}
            if any(map(hub_model, names)):
                parser.error(f"{options.preset} has no seeded weights, so give --weights")
            overrides += [f"extract.weights.{n}={write_seeded(n, cache / n)}" for n in names if spec(n).files]
            overrides += ["words.vectors=", "words.category_vectors="]
            print("The extractors' weights are seeded, so the scores mean nothing.\n")
        print("| Stage | Time | |\n|---|---|---|")
        with timed("in all"):
            run(load_recipe(options.preset, [*overrides, *options.set]), videos, captions, cache)


if __name__ == "__main__":
    main()
