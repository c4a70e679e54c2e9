"""Fields to which a published dataset gives a meaning of its own: DiDeMo's times and ShareGPT4Video's captions."""

from collections import Counter
from collections.abc import Sequence

from reelcap.data.spans import Span

CHUNK_SECONDS = 5.0
_CHUNK_NUMBERS = range(6)  # DiDeMo covers a video's first 30 s
_WHOLE_VIDEO = "-1"


def are_chunk_votes(pairs: Sequence[Span | None], has_didemo_fields: bool) -> bool:
    """Whether a caption's `times` are DiDeMo's: the first and the last chunk that each of several people chose.

    A copy without DiDeMo's other fields shows it by a repeated pair, which would mean nothing in seconds.
    """
    are_chunks = all(pair and pair[0] in _CHUNK_NUMBERS and pair[1] in _CHUNK_NUMBERS for pair in pairs)
    return bool(pairs) and are_chunks and (has_didemo_fields or len(set(pairs)) < len(pairs))


def voted_span(votes: Sequence[Span]) -> Span:
    """The span, in seconds, of the chunks that most people chose. In a tie it is the one nearest to all the votes."""
    counts = Counter(votes)

    def rank(vote: Span) -> tuple[int, float]:
        distance = sum(abs(vote[0] - first) + abs(vote[1] - last) for first, last in votes)
        return -counts[vote], distance

    first, last = min(sorted(counts), key=rank)
    return first * CHUNK_SECONDS, (last + 1) * CHUNK_SECONDS


def are_key_frame_captions(value: object) -> bool:
    """Whether a value is ShareGPT4Video's list: what changes at each key frame, and a summary, each with its `idx`."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) and item.keys() >= {"idx", "content"} for item in value)


def summary_of(key_frame_captions: list[dict]) -> object:
    """The one of ShareGPT4Video's captions that describes the whole video; an empty text if there is none."""
    return next((item["content"] for item in key_frame_captions if item["idx"] == _WHOLE_VIDEO), "")
