"""Scoring a large set of predictions, and consensus among many training videos.

python -m benchmarks.scoring [--captions FILE...]
"""

import argparse
import math
import random
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from benchmarks.metrics import generated_captions, real_captions
from benchmarks.pairs import Comparison, compare, print_table
from reelcap.data.store.identity import Identity
from reelcap.data.text.words import scored_text
from reelcap.models.configs import Sizes
from reelcap.pipeline.captioning.backends.trained import TrainedBackend
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.metrics.scoring import score
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.model_folder.consensus import Neighbours
from reelcap.pipeline.model_folder.saved_model import SavedModel, build_network
from reelcap.pipeline.model_folder.word_tokenizer import WordTokenizer
from reelcap.pipeline.settings.loading import load_settings

REFERENCES = 20


def many_videos(captions: list[list[list[str]]], count: int) -> list[list[str]]:
    """Each is one of the given videos with a word of each caption changed, so that few captions repeat."""
    chance = random.Random(0)
    words = [word for video in captions for caption in video for word in caption]

    def varied(caption: list[str]) -> str:
        at = chance.randrange(len(caption))
        return " ".join([*caption[:at], chance.choice(words), *caption[at + 1 :]])

    return [list(map(varied, chance.choices(captions[at % len(captions)], k=REFERENCES + 1))) for at in range(count)]


def scoring(videos: list[list[str]]) -> Comparison:
    predictions, references = (
        {str(at): texts[part] for at, texts in enumerate(videos)} for part in (0, slice(1, None))
    )

    def theirs() -> list[float]:
        truths = {video: list(map(scored_text, texts)) for video, texts in references.items()}
        guesses = {video: [scored_text(text)] for video, text in predictions.items()}
        bleu = Bleu(4).compute_score(truths, guesses, verbose=0)[0]
        return [*bleu, Rouge().compute_score(truths, guesses)[0], Cider().compute_score(truths, guesses)[0]]

    def ours() -> list[float]:
        return list(score(predictions, references, java=False, language="en").values.values())

    assert all(math.isclose(100 * a, b, abs_tol=1e-6) for a, b in zip(theirs(), ours(), strict=True))
    return compare(f"BLEU, ROUGE-L and CIDEr of {len(videos):,} predictions", theirs, ours, warm_up=False)


def consensus(videos: list[list[str]], folder: Path) -> Iterator[Comparison]:
    """`best`'s model with seeded weights, from loading it on. The baseline is the same model without neighbours."""
    torch.manual_seed(0)
    settings = load_settings("best")
    cpu = torch.device("cpu")
    tokenizer = WordTokenizer.learn([text for texts in videos for text in texts], 3, None, None)
    card = ModelCard(
        model=settings.model,
        config=settings.model_config,
        inputs=settings.inputs,
        sizes=Sizes(streams=(768,), steps=settings.steps, words=len(tokenizer)),
        streams=[Identity("seeded", settings.steps, "", "", 1, seeded=True)],
        categories=[],
    )
    network = build_network(card, tokenizer, None)
    neighbours = Neighbours.of(
        torch.randn(len(videos), 768), [texts[1:] for texts in videos], list(map(str, range(len(videos))))
    )
    SavedModel(card, network, tokenizer).save(folder / "plain")
    SavedModel(card, network, tokenizer, neighbours).save(folder / "consensus")

    def caption(name: str, count: int) -> None:
        model = SavedModel.load(folder / name, settings, folder, cpu)
        neighbours = ["search.neighbours=0"] if name == "plain" else []
        backend = TrainedBackend(model, load_settings("best", ["words.max_words=9", *neighbours]))
        for rows in torch.arange(count).split(backend.most_clips(1)):
            features = torch.randn(len(rows), settings.steps, 768).numpy()
            backend.caption([DecodedClip(folder, 0, 1, [one]) for one in features], 1)

    for count in (1, len(videos) // 8):
        sides = (partial(caption, name, count) for name in ("plain", "consensus"))
        yield compare(f"Captioning {count:,}, with consensus of {len(videos):,} videos", *sides, warm_up=count == 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captions", type=Path, nargs="+", help="real caption files; without them, generated text")
    parser.add_argument("--videos", type=int, default=8000, help="in training; 3/8 as many are scored, 1/8 captioned")
    files = (options := parser.parse_args()).captions
    count = options.videos
    videos = many_videos(list((real_captions(files) if files else generated_captions()).values()), count)
    with tempfile.TemporaryDirectory() as folder:
        print_table([scoring(videos[: count * 3 // 8]), *consensus(videos, Path(folder))])


if __name__ == "__main__":
    main()
