"""A dataset's clips, captioned from their files and handed on as the predict stage would, to be scored."""

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from reelcap.data.atomic import write_json
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.spans import WHOLE, Span
from reelcap.data.store.damage import damage_note
from reelcap.data.video.kinds import notes_on_kinds
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.devices.made import record_device
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.storage.folders import CAPTIONS
from reelcap.pipeline.storage.sealed import Output, Stage


def spans_by_file(dataset: Dataset) -> dict[Path, tuple[Span, ...]]:
    spans = defaultdict(set)
    for clip in dataset.clips.values():
        if clip.path:
            spans[clip.path.absolute()].add(clip.span or WHOLE)
    return {path: tuple(sorted(its)) for path, its in spans.items()}


def as_predictions(dataset: Dataset, request: CaptionRequest, videos: Sequence[VideoCaptions]) -> tuple[Corpus, Output]:
    outcomes = {video.video: _by_span(video, request.spans.get(video.video, [WHOLE])) for video in videos}
    captioned, failed = dict[str, Captioned](), {}
    for clip in dataset.clips.values():
        if clip.path:
            if isinstance(outcome := outcomes[clip.path.absolute()][clip.span or WHOLE], Captioned):
                captioned[clip.id] = outcome
            else:
                failed[clip.id] = outcome.reason
    corpus = Corpus(dataset, [], failed, request.model.settings.extract.max_failed, set(captioned))
    corpus.notes += [*request.model.notes, _credit_note(request.model.credit)]
    corpus.notes += damage_note({clip: part.damaged_frames for clip, part in captioned.items()})
    corpus.notes += notes_on_kinds({str(video.video): video.kinds for video in videos if video.parts})
    captions = {
        split: {clip.id: _entry(captioned[clip.id]) for clip in corpus.clips[split]}
        for split in corpus.predicted_splits
    }

    def work(folder: Path) -> None:
        write_json(folder / CAPTIONS, captions)
        if devices := next((video.devices for video in videos if video.devices), None):
            record_device(**devices)

    return corpus, Stage.of("predict", 1, request.model.cache, captions, corpus.digests).run(work)


def _by_span(video: VideoCaptions, spans: Sequence[Span]) -> dict[Span, Captioned | Failure]:
    """The spans beyond any damage share its failure."""
    read: list[tuple[Span, Captioned | Failure]] = [(one.span, one) for one in video.parts]
    read += [(failure.span, failure) for failure in video.failures if failure.span]
    outcomes = [outcome for _, outcome in sorted(read, key=lambda pair: pair[0])]
    return dict(zip(spans, outcomes + video.failures[-1:] * len(spans), strict=False))


def _credit_note(credit: Mapping[str, str]) -> str:
    asked = f" It was asked “{credit['prompt']}”" if "prompt" in credit else ""
    return f"This is {credit['model']}, with no training on your captions.{asked}"


def _entry(part: Captioned) -> dict[str, object]:
    cut = {"cut": True} if part.candidates[0].cut else {}
    return {"caption": part.caption, "filmstrip": base64.b64encode(part.filmstrip).decode(), **cut}
