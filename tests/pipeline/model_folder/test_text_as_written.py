"""Models that are trained on captions give them back to the letter."""

from dataclasses import replace

import numpy as np
import pytest

from reelcap.data.datasets.dataset import Dataset
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import Store
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import Manifest
from reelcap.pipeline.runs import stages
from reelcap.pipeline.storage.folders import CAPTIONS, HISTORY
from reelcap.pipeline.storage.sealed import read

FORTY_WORDS = (
    "After breakfast two cheerful children carry their old red kite across one windy meadow, past several grazing "
    "horses, toward distant hills where friends already wait with warm tea, fresh bread and plenty of string for "
    "another long sunny afternoon outside!"
)
TEXTS = [
    "Jeremy O'Neil bakes at 180°C, then rests.",
    'She waves. Then "NASA" launches a 1,000-ton rocket (again)',
    FORTY_WORDS,
    "Zwei Hunde essen ihr Essen auf der Straße.",
    "एक आदमी गिटार बजा रहा है।",
    "一只风筝飞过田野，孩子们在笑。",
    "猫がiPhoneの横でコーヒーを飲む。",
    "=SUM(A1) stays text",
]
MEMORISE = [
    "streams.sound=",
    "words.max_words=auto",
    "train.batch_size=8",
    "train.captions_per_video=1",
    "train.keep_epoch=last",
]


@pytest.fixture
def written(tiny):
    """Each training clip has one of the texts, and features that are easily told apart."""
    pairs = zip(tiny.corpus.clips["train"], TEXTS, strict=True)
    clips = [replace(clip, captions=(text,) * 10) for clip, text in pairs] + tiny.corpus.clips["val"][:1]
    identity = replace(tiny.corpus.identities[0], name="distinct")
    rows = [
        StoredVideo(clip.id, np.tile(row, (4, 1)), False) for clip, row in zip(clips, np.eye(9, dtype="f"), strict=True)
    ]
    Store(tiny.cache, identity).write(rows, "fp32")
    manifest = Manifest(identity, 9, {clip.id: clip.id for clip in clips})
    return Corpus(Dataset({clip.id: clip for clip in clips}), [manifest], {})


@pytest.mark.parametrize(
    "model",
    [
        ["sbat.width=48", "sbat.word_width=48", "sbat.dropout=0", "train.epochs=12"],
        pytest.param(
            ["model=tdam", "tdam.width=48", "tdam.dropout=0", "train.epochs=12", "train.learning_rate=0.03"],
            marks=pytest.mark.slow,
        ),
    ],
    ids=["sbat", "tdam"],
)
def test_captions_come_back_exactly(tiny, written, model):
    settings = tiny.settings(*MEMORISE, "train.clip_norm=5", *model)
    trained = stages.train(settings, written, tiny.cache)
    predicted = read(stages.predict(settings, written, trained, ["train"], tiny.cache), CAPTIONS)["train"]
    assert list(predicted.values()) == [{"caption": text} for text in TEXTS]
    (only_note,) = read(trained, HISTORY)["notes"]
    assert only_note.startswith("For 8 of 8 training clips that were tried, the model writes a caption that only")


def test_captions_that_are_cut_are_counted_in_words(tiny, written):
    settings = tiny.settings(
        "streams.sound=", "words.max_words=8", "train.epochs=1", "train.max_steps=2", "step2.epochs=1"
    )
    trained = stages.step2(settings, written, stages.train(settings, written, tiny.cache), tiny.cache)
    assert read(trained, HISTORY)["notes"][:-1] == [  # the last says which phase won
        "40 of 80 training captions are cut at 8 words. Add --set words.max_words=auto to keep them whole."
    ]
