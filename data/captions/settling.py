"""What a row cannot say by itself about its clip, and the file's other rows do."""

from collections import defaultdict
from collections.abc import Sequence

from data.captions.records import Mention
from data.captions.times import in_name
from data.ids import without_extension


def settle_clip_names(named: Sequence[tuple[Mention, str]]) -> None:
    """Each is a clip with its video. Names such as 1, 2 or `intro` only count a video's parts, and name no file."""
    videos = defaultdict(set)
    for mention, video in named:
        videos[mention.video].add(video)
    beside_files = all(mention.video.isdecimal() and video != without_extension(video) for mention, video in named)
    if beside_files or any(len(some) > 1 for some in videos.values()):
        for mention, video in named:
            mention.video, mention.source = video, ""


def settle_cut_files(mentions: Sequence[Mention]) -> None:
    """A file whose name ends in the times of its only span was cut out already."""
    spans = defaultdict(set)
    for mention in mentions:
        if mention.span:
            spans[mention.video].add(mention.span)
    cut = {video for video, some in spans.items() if len(some) == 1 and in_name(min(some), without_extension(video))}
    for mention in mentions if cut else ():
        if mention.video in cut:
            if mention.source:
                mention.aliases += (mention.source,) * (mention.source != without_extension(mention.source))
            mention.span, mention.source = None, ""
