"""A dataset's clips, captioned from their files and handed on as the predict stage would, to be scored."""

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from reelcap.data.atomic import write_json
from reelcap.data.datasets.dataset import Dataset
from reelcap.data.mirrors import with_addresses
from reelcap.data.spans import WHOLE, Span
from reelcap.data.store.damage import damage_note
from reelcap.data.video.kinds import notes_on_kinds
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions, notes_on_asking
from reelcap.pipeline.devices.made import record_device
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.storage.folders import CAPTIONS
from reelcap.pipeline.storage.sealed import Output, Stage


def spans_by_file(dataset: Dataset) -> dict[Path, tuple[Span, ...]]:
    """The sorted spans of the dataset's clips, by each file's absolute path."""
    spans = defaultdict(set)
    for clip in dataset.clips.values():
        if clip.path:
            spans[clip.path.absolute()].add(clip.span or WHOLE)
    return {path: tuple(sorted(file_spans)) for path, file_spans in spans.items()}


def as_predictions(dataset: Dataset, request: CaptionRequest, videos: Sequence[VideoCaptions]) -> tuple[Corpus, Output]:
    """The corpus of the clips that were captioned, and their captions as the output of a predict stage."""
    captioned, failed = _by_clip(dataset, request, videos)
    corpus = Corpus(dataset, [], failed, request.model.settings.extract.max_failed, set(captioned))
    corpus.notes += [*request.model.notes, _credit_note(request.model.credit)]
    corpus.notes += notes_on_asking(list(captioned.values()), request.model.credit)
    corpus.notes += damage_note({clip: part.damaged_frames for clip, part in captioned.items()})
    corpus.notes += notes_on_kinds({with_addresses(str(video.video)): video.kinds for video in videos if video.parts})
    captions = {
        split: {clip.id: _entry(captioned[clip.id]) for clip in corpus.clips[split]}
        for split in corpus.predicted_splits
    }

    def work(folder: Path) -> None:
        write_json(folder / CAPTIONS, captions)
        if devices := next((video.devices for video in videos if video.devices), None):
            record_device(**devices)

    return corpus, Stage.of("predict", 1, request.model.cache, captions, corpus.digests).run(work)


def _by_clip(
    dataset: Dataset, request: CaptionRequest, videos: Sequence[VideoCaptions]
) -> tuple[dict[str, Captioned], dict[str, str]]:
    """By the id of a dataset's clip: the captions that were made, and the reasons why the others were not."""
    outcomes = {video.video: _by_span(video, request.spans.get(video.video, [WHOLE])) for video in videos}
    captioned = {}
    failed = {}
    for clip in dataset.clips.values():
        if clip.path:
            outcome = outcomes[clip.path.absolute()][clip.span or WHOLE]
            if isinstance(outcome, Captioned):
                captioned[clip.id] = outcome
            else:
                failed[clip.id] = outcome.reason
    return captioned, failed


def _by_span(video: VideoCaptions, spans: Sequence[Span]) -> dict[Span, Captioned | Failure]:
    """The outcome of each span that was asked of a video. Spans that were never reached share its last failure."""
    reached: list[tuple[Span, Captioned | Failure]] = [(part.span, part) for part in video.parts]
    reached += [(failure.span, failure) for failure in video.failures if failure.span]
    outcomes = [outcome for _, outcome in sorted(reached, key=lambda pair: pair[0])]
    if video.failures:
        outcomes += [video.failures[-1]] * (len(spans) - len(outcomes))
    return dict(zip(spans, outcomes, strict=False))


def _credit_note(credit: Mapping[str, str]) -> str:
    asked = f" It was asked “{credit['prompt']}”" if "prompt" in credit else ""
    return f"This is {credit['model']}, with no training on your captions.{asked}"


def _entry(part: Captioned) -> dict[str, object]:
    """A clip's entry in the predict stage's captions."""
    entry: dict[str, object] = {"caption": part.caption, "filmstrip": base64.b64encode(part.filmstrip).decode()}
    if part.candidates[0].cut:
        entry["cut"] = True
    return entry
