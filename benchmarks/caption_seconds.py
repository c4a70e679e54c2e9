"""What `caption` costs a clip with each preset, loading aside: python -m benchmarks.caption_seconds [PRESET...]

Each preset's model is first trained for one update, with the hub's weights for the models that are named there and
seeded ones for the rest. Such a model has not learnt to end, so captions are held to 12 words or tokens.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import reelcap
from benchmarks.clips import WITH_SOUND, typical_clips
from benchmarks.pairs import seconds
from reelcap.extractors.registry import hub_model, spec
from reelcap.pipeline.model_folder.card import CONFIG
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import ONLY, load_settings, to_toml
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER, cache_folder
from tests.support.checkpoints import write_seeded
from tests.support.tiny_dataset import corpus_of
from tests.support.videos import write_video

UNTRAINED = "untrained"
PRESETS = ["laptop-sbat", "laptop-tdam", "best", UNTRAINED, "pretrained", "sbat-msrvtt", "tdam-msrvtt"]
BRIEFLY = ["train.epochs=1", "train.max_steps=1", "step2.epochs=0", "words.vectors=", "words.category_vectors="]
WORDS = 5000


def briefly_trained(preset, overrides, scratch):
    """On a clip of one frame, whose windows are all the same, so that extraction costs next to nothing."""
    unpublished = [name for name in load_settings(preset).extractors if spec(name).files and not hub_model(name)]
    seeded = [f"extract.weights.{name}={write_seeded(name, scratch / name)}" for name in unpublished]
    settings = load_settings(preset, [*BRIEFLY, "words.min_count=1", *seeded, *overrides])
    for seed, split in enumerate(("train", "val")):
        write_video(scratch / "videos" / f"{split}.mp4", 0.04, seed=seed)
    texts = [" ".join(f"w{number}" for number in range(start, start + 10)) for start in range(0, WORDS, 10)]
    with (scratch / "captions.csv").open("w", newline="") as file:
        rows = [("train", text, "train") for text in texts]
        csv.writer(file).writerows([("video", "caption", "split"), *rows, ("val", texts[0], "val")])
    model = stages.train(settings, corpus_of(settings, scratch / "videos", scratch / "captions.csv", scratch), scratch)
    (model.folder / CONFIG).write_text(to_toml({ONLY: settings}))
    return model.folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cache", help="where the hub's weights are, or are fetched to")
    parser.add_argument("--videos", type=Path, default=WITH_SOUND)
    options = parser.parse_args()
    overrides = ["words.max_words=12", f"extract.device={options.device}", f"machine.device={options.device}"]
    (weights := cache_folder(options.cache) / WEIGHTS_FOLDER).mkdir(parents=True, exist_ok=True)
    print("| Preset | Clips | Seconds a clip |\n|---|---|---|")
    for preset in options.presets:
        with tempfile.TemporaryDirectory() as folder:
            (scratch := Path(folder)).joinpath(WEIGHTS_FOLDER).symlink_to(weights)
            run = None if preset == UNTRAINED else briefly_trained(preset, overrides, scratch)
            model = reelcap.load(run, overrides=overrides, cache=scratch, remember=False)
            clips = typical_clips(options.videos, 1 if model.settings.steps > 12 else 8, scratch)
            taken = seconds(lambda model=model, clips=clips: model.caption(clips))
            print(f"| `{preset}` | {len(clips)} | {taken / len(clips):.2g} |", flush=True)


if __name__ == "__main__":
    main()
