"""How well each caption fits its clip: the cosine of their SigLIP vectors."""

from collections.abc import Sequence

from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import VideoCaptions
from reelcap.pipeline.library.record import Matches
from reelcap.pipeline.library.search.vectors import Siglip, clips_of
from reelcap.pipeline.progress import Update, unshown

_AT_ONCE = 256


def find_matches(
    request: CaptionRequest, videos: Sequence[VideoCaptions], known: Matches, update: Update = unshown
) -> Matches:
    """The match of each clip whose pictures can be had. The `known` matches are not worked out again."""
    siglip = Siglip(request.model.settings.extract, request.model.cache)
    keys = [video.match_key(part) for video in videos for part in video.parts]
    captions = [part.caption for video in videos for part in video.parts]
    earlier = known.values if known.weights == siglip.identity.weights else {}
    matches = {key: earlier[key] for key in keys if key in earlier}
    new = [row for row, key in enumerate(keys) if key not in matches]
    clips = clips_of(videos, request.cutting is not None)
    pictures = siglip.of_clips([clips[row] for row in new], update)
    seen = [(row, picture) for row, picture in zip(new, pictures, strict=True) if picture.any()]
    for first in range(0, len(seen), _AT_ONCE):
        batch = seen[first : first + _AT_ONCE]
        texts = siglip.of_texts([captions[row] for row, _ in batch])
        for (row, picture), text in zip(batch, texts, strict=True):
            matches[keys[row]] = round(float(picture @ text), 4)
        done = first + len(batch)
        update(done, len(seen), f"{done:,} of {len(seen):,} captions")
    return Matches(siglip.identity.weights, matches)
