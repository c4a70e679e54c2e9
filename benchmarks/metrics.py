"""Rewards and validation CIDEr: references prepared once, against calling pycocoevalcap each time.

python -m benchmarks.metrics [--captions FILE...]
"""

import argparse
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from benchmarks.pairs import Comparison, compare, print_table, seconds
from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.text.words import tokenize
from reelcap.pipeline.metrics.prepared import References

VIDEOS, CAPTIONS_EACH = 670, 42  # MSVD's test split, and one more caption to stand for the model's
REWARD_BATCH = 64

Captions = dict[str, list[list[str]]]


def generated_captions() -> Captions:
    """Words with Zipf's frequencies. A video's captions are variations of one sentence, so they overlap."""
    chance = random.Random(0)
    words = chance.choices([f"w{rank}" for rank in range(6000)], [1 / (rank + 1) for rank in range(6000)], k=50_000)
    captions = {}
    for video in range(VIDEOS):
        theme = chance.sample(words, 10)
        captions[str(video)] = [
            [word if chance.random() < 0.6 else chance.choice(words) for word in theme[: chance.randint(4, 10)]]
            for _ in range(CAPTIONS_EACH)
        ]
    return captions


def real_captions(files: Sequence[Path]) -> Captions:
    clips = [clip for clip in load_dataset(files, None).clips.values() if len(clip.captions) > 1]
    return {clip.id: [tokenize(caption) for caption in clip.captions] for clip in clips[:VIDEOS]}


def comparisons(captions: Captions | None = None) -> Iterator[Comparison]:
    captions = captions or generated_captions()
    predictions = {video: sentences[0] for video, sentences in captions.items()}
    references = {video: sentences[1:] for video, sentences in captions.items()}
    # The baseline also gets its text tokenised beforehand.
    guesses = {video: [" ".join(tokens)] for video, tokens in predictions.items()}
    truths = {video: [" ".join(tokens) for tokens in sentences] for video, sentences in references.items()}
    prepared = References(truths)
    videos = list(captions)
    batches = [videos[start : start + REWARD_BATCH] for start in range(0, len(videos), REWARD_BATCH)]

    def their_rewards() -> list[float]:
        rewards = []
        for batch in batches:
            truth = {video: truths[video] for video in batch}
            guess = {video: guesses[video] for video in batch}
            bleu = Bleu(4).compute_score(truth, guess, verbose=0)[1][3]
            rewards += list(bleu + Rouge().compute_score(truth, guess)[1])
        return rewards

    def our_rewards() -> list[float]:
        asked = ((batch, [guesses[video][0] for video in batch]) for batch in batches)
        return [reward for batch in asked for reward in prepared.bleu4(*batch) + prepared.rouge_l(*batch)]

    def their_cider() -> float:
        return 100 * Cider().compute_score(truths, guesses)[0]

    def our_cider() -> float:
        return 100 * prepared.cider(videos, [guesses[video][0] for video in videos]).mean()

    # Checking the answers also warms both sides up.
    for theirs, ours in zip([*their_rewards(), their_cider()], [*our_rewards(), our_cider()], strict=True):
        assert math.isclose(theirs, ours, abs_tol=1e-6), f"pycocoevalcap gives {theirs}, and Reelcap {ours}"
    yield compare(f"Step-2 rewards, {len(videos)} captions", their_rewards, our_rewards, pairs=5, warm_up=False)
    yield compare(f"Validation CIDEr, {len(videos)} videos", their_cider, our_cider, pairs=5, warm_up=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captions", type=Path, nargs="+", help="real caption files; without them, generated text")
    parser.add_argument("--videos", type=int, default=VIDEOS)
    files = (options := parser.parse_args()).captions
    count = options.videos
    captions = dict(list((real_captions(files) if files else generated_captions()).items())[:count])
    print_table(comparisons(captions))
    texts = {video: list(map(" ".join, sentences)) for video, sentences in captions.items()}
    preparing = seconds(lambda: References(texts))
    print(f"\nPreparing the references, once a run and not in the table: {preparing:.2f} s")


if __name__ == "__main__":
    main()
