"""A dataset's clips, captioned from their files and handed on as the predict stage would, to be scored."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from data.atomic import write_json
from data.datasets.dataset import Dataset
from data.spans import WHOLE, Span
from data.store.damage import damage_note
from pipeline.cache.folders import CAPTIONS
from pipeline.cache.sealed import Output, Stage
from pipeline.corpus import Corpus
from pipeline.library.request import CaptionRequest
from pipeline.library.results import Captioned, VideoCaptions


def spans_by_file(dataset: Dataset) -> dict[Path, tuple[Span, ...]]:
    spans = defaultdict(set)
    for clip in dataset.clips.values():
        if clip.path:
            spans[clip.path.absolute()].add(clip.span or WHOLE)
    return {path: tuple(sorted(its)) for path, its in spans.items()}


def as_predictions(dataset: Dataset, request: CaptionRequest, videos: Sequence[VideoCaptions]) -> tuple[Corpus, Output]:
    failures = {video.video: video.failure for video in videos}
    parts = {
        (video.video, span): part
        for video in videos
        for span, part in zip(request.spans.get(video.video, [WHOLE]), video.parts, strict=False)
    }
    captioned, failed = dict[str, Captioned](), {}
    for clip in dataset.clips.values():
        if clip.path:
            if part := parts.get((clip.path.absolute(), clip.span or WHOLE)):
                captioned[clip.id] = part
            elif failure := failures[clip.path.absolute()]:
                failed[clip.id] = failure.reason
    corpus = Corpus(dataset, [], failed, request.model.settings.extract.max_failed, set(captioned))
    corpus.notes += damage_note({clip: part.damaged_frames for clip, part in captioned.items()})
    captions = {
        split: {clip.id: _entry(captioned[clip.id]) for clip in corpus.clips[split]}
        for split in corpus.predicted_splits
    }
    stage = Stage.of("predict", 1, request.model.cache, captions, corpus.digests)
    return corpus, stage.run(lambda folder: write_json(folder / CAPTIONS, captions))


def _entry(part: Captioned) -> dict[str, object]:
    cut = {"cut": True} if part.candidates[0].cut else {}
    return {"caption": part.caption, "filmstrip": base64.b64encode(part.filmstrip).decode(), **cut}
