"""The clips on which a sweep's rows are compared. A row that fine-tunes a model lacks those that it learnt from."""

import copy
from collections.abc import Mapping

from reelcap.data.errors import InputError
from reelcap.pipeline.features.corpus import Corpus


def on_shared_clips(corpora: Mapping[str, Corpus], split: str) -> dict[str, Corpus]:
    """Each row's corpus, with only those scored clips of the split that every row has."""
    scored = {row: {clip.id for clip in corpus.clips[split] if clip.captions} for row, corpus in corpora.items()}
    shared = set.intersection(*scored.values())
    if not shared:
        raise InputError(f"No {split} clip is new to all the models that the rows fine-tune. Give other videos.")
    return {row: _without(corpus, split, scored[row] - shared) for row, corpus in corpora.items()}


def _without(corpus: Corpus, split: str, videos: set[str]) -> Corpus:
    """The corpus without these videos of a split. The original stays as it is."""
    if not videos:
        return corpus
    fewer = copy.copy(corpus)
    fewer.clips = dict(corpus.clips)
    fewer.counts = dict(corpus.counts)
    fewer.digests = dict(corpus.digests)
    fewer.count_trained(split, sorted(videos), leave_out=True)
    return fewer
