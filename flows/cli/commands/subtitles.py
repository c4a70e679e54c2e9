"""`reelcap subtitles`"""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import CaptionField, Out, OverwriteFiles, VideoField, console
from reelcap.flows.display.console import notices
from reelcap.pipeline.library.formats import SubtitleFormat


def subtitles(
    captions: Annotated[list[Path], typer.Argument(help="Caption files with start and end times.")],
    out: Out,
    form: Annotated[SubtitleFormat, typer.Option("--subtitles", help="Their form.")] = "srt",
    overwrite: OverwriteFiles = False,
    video_field: VideoField = "",
    caption_field: CaptionField = "",
) -> None:
    """Write subtitles from timed captions, such as those that you have corrected. No model is needed."""
    from reelcap.data.settings import DataSettings
    from reelcap.pipeline.library.from_captions import write_subtitles

    settings = DataSettings(video_field=video_field, caption_field=caption_field)
    written, notes = write_subtitles(captions, settings, out, form, overwrite)
    for note in notes:
        notices.print(note, style="yellow")
    console.print(f"Wrote {written:,} files of subtitles to {out}")
