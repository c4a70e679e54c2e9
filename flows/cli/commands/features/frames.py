"""`reelcap frames`."""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import OverwriteFiles, console


def frames(
    video: Annotated[Path, typer.Argument(metavar="VIDEO", help="A video file.")],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where to write 000.png ... and sound.wav.")],
    steps: Annotated[int, typer.Option("--steps", metavar="N", help="Steps on the time grid.")] = 12,
    overwrite: OverwriteFiles = False,
) -> None:
    """Write the frame of each step, and the sound, as the extractors get them."""
    from reelcap.pipeline.tools.frames import SOUND_FILE, write_frames

    clip, notes = write_frames(video, steps, out, overwrite)
    sound = f"and {SOUND_FILE}" if clip.has_sound else "(it has no sound)"
    length = f"{clip.end_seconds:.2f} s"
    if clip.start_seconds > 0:
        length = f"pictures from {clip.start_seconds:.2f} to {length}"
    console.print(f"{video}: {length}. Wrote {steps} frames {sound} to {out}")
    for note in notes:
        console.print(note, style="yellow")
