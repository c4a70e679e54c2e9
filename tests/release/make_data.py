"""How `b20428d/` was made. It runs against that commit's code, and is kept only as a record of the method.

git archive b20428d | tar -x -C OLD
cd OLD && PYTHONPATH=. python PATH/TO/make_data.py NEW_FOLDER
"""

import csv
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.videos import write_video

SETTINGS = """version = 1
steps = 4
streams = { motion = "frame-difference", sound = "log-mel" }
extract = { fixed_batches = true, workers = 1, device = "cpu" }
machine.device = "cpu"
inputs = { standardise = true, dropout = 0.1, category = true }
words.max_words = 8
sbat = { width = 8, heads = 2, encoder_blocks = 1, decoder_blocks = 1, word_width = 8, n = 3, decoder_n = 3 }
tdam = { width = 8, word_width = 8, dropout = 0.1 }
step2 = { epochs = 2, learning_rate = 0.002, threshold = 3 }
search = { beam = 3, neighbours = 2, no_repeat = 2, whole_endings = true }

[train]
epochs = 8
batch_size = 4
captions_per_video = 2
learning_rate = 0.03
label_smoothing = 0.1
clip_norm = 5.0
keep_captions = true
"""
SWEEP = """version = 1
title = "Beams"
preset = "runs/sbat/config.toml"
seeds = [0]
curve.search.beam = [1, 3]
"""


def reelcap(*arguments):
    command = [sys.executable, "-P", "-c", "from flows.cli.app import main; main()", *arguments, "--cache", "cache"]
    return subprocess.check_output(command, text=True)


def write_dataset():
    rows = [("video", "caption", "split", "category")]
    for number, split in enumerate(["train"] * 8 + ["val"] * 2 + ["test"] * 2):
        write_video(Path(f"clips/clip{number:02}.mp4"), seconds=0.6, sound=bool(number % 2), seed=number)
        manner, category = [("in silence", "quiet"), ("loudly", "noisy")][number % 2]
        captions = f"A clock's hand ticks {manner}.", f"the bars don't stop flickering {manner}"
        rows += [(f"clip{number:02}", caption, split, category) for caption in captions]
    with Path("captions.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def interrupt_training():
    """Leaves a checkpoint of TDAM with seed 1, after 6 of its 32 updates. Returns the losses of a whole training."""
    from pipeline.load_settings import load_settings

    from pipeline import stages
    from tests.support.tiny_dataset import corpus_of

    def stop(done, total, history):
        if done == 6:
            raise InterruptedError

    settings = load_settings("runs/tdam/config.toml", ["seed=1", "machine.checkpoint_seconds=0"])
    cache = Path("cache").absolute()
    corpus = corpus_of(settings, Path("clips"), Path("captions.csv"), cache)
    whole = stages.train(settings, corpus, cache)
    losses = [epoch["loss"] for epoch in stages.read(whole, "history.json")["epochs"]]
    shutil.rmtree(whole.folder)
    with suppress(InterruptedError):
        stages.train(settings, corpus, cache, stop)
    return losses


def main():
    os.environ["PYTHONPATH"] = str(Path.cwd())
    sys.path.insert(0, str(Path.cwd()))
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_dataset()
    Path("settings.toml").write_text(SETTINGS)
    Path("sweep.toml").write_text(SWEEP)
    expected = {}
    for model in ("sbat", "tdam"):
        data = "--videos", "clips", "--captions", "captions.csv"
        reelcap("run", "settings.toml", *data, "--out", f"runs/{model}", "--set", f"model={model}")
        expected[model] = json.loads(reelcap("caption", f"runs/{model}", "clips", "--n-best", "3", "--json"))
    expected["resumed_losses"] = interrupt_training()
    Path("expected.json").write_text(json.dumps(expected, indent=1))

    # These hold paths or the name of the machine, or are never read back.
    for pattern in ("cache/digests", "cache/records", "cache/filmstrips", "**/tensorboard"):
        for folder in list(Path().glob(pattern)):
            shutil.rmtree(folder)
    for path in [*Path().rglob("*.lock"), *Path().rglob("report.html")]:
        path.unlink()


if __name__ == "__main__":
    main()
