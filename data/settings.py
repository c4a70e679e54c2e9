"""The `[data]` table of the settings: what the caption files do not say for themselves."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    video_field: str = ""
    """The field that names the video: a name, a dotted path, or a column's number from 1. Empty for a usual name."""
    caption_field: str = ""
    """The field that holds the caption, given as `video_field` is."""
    spans: bool = True
    """Start and end times say which part of its file a caption is about."""
    language: str = ""
    """The captions' language, such as `en` or `de`, for scoring and for choosing among subtitles. Empty to guess."""
    score_trained: bool = False
    """In `evaluate` and in fine-tuning, also score the clips that the model has already been trained on."""


def with_fields(overrides: Sequence[str] | None, video_field: str | None, caption_field: str | None) -> list[str]:
    """`overrides`, then `--video-field` and `--caption-field` as settings."""
    fields = {"video_field": video_field, "caption_field": caption_field}
    return [*(overrides or ()), *(f'data.{name}="{value}"' for name, value in fields.items() if value)]
