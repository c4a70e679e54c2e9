"""Write what the extractors see and hear of a video, to check it by eye and ear."""

import re
import wave
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.data.store.damage import damage_note
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.grid import Windows
from reelcap.data.video.kinds import notes_on_kinds
from reelcap.data.video.messages import DecodeRequest, Done, End, Failed, Frames, Listening, Samples, Start
from reelcap.extractors.spec import SAMPLE_RATE_HZ
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.output_folder import output_folder

MAX_STEPS = 10_000
SOUND_FILE = "sound.wav"


def write_frames(video: Path, steps: int, out: Path, overwrite: bool = False) -> tuple[Start, list[str]]:
    """Write 000.png and on, and sound.wav if there is sound. A video that fails leaves `out` as it was.

    Gives what the decoder says of the video, and the notes on how it was read.
    """
    if not 1 <= steps <= MAX_STEPS:
        raise InputError(f"--steps is {steps}; give a number from 1 to {MAX_STEPS:,}.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder. Give --out a folder.")
    with TemporaryDirectory() as scratch:
        outcome = _decode_into(Path(scratch), video, steps)
        new = {out / path.name: path for path in sorted(Path(scratch).iterdir())}
        earlier = {path for path in out.glob("*") if re.fullmatch(r"\d{3,}\.png|sound\.wav", path.name)}
        with output_folder(out, "frames", overwrite) as folder:
            folder.require_replaceable(sorted(earlier))
            surplus = earlier - new.keys()
            folder.remove(surplus)
            if stale := sorted(path for path in surplus if path.exists()):
                raise InputError(f"{stale[0]}: would be taken for this video's. Move it, or give another --out.")
            for path, decoded in new.items():
                folder.write(path, decoded)
    return outcome


def _decode_into(folder: Path, video: Path, steps: int) -> tuple[Start, list[str]]:
    """Write the frame of each step, and any sound, into `folder`. Gives the decoder's first message, and notes."""
    grid = Windows(steps)
    request = DecodeRequest(video.absolute(), (grid,), Listening(SAMPLE_RATE_HZ, whole=True))
    requests = [replace(request, kinds_only=True), request]  # the first asks only what is unusual about the video
    steps_showing: dict[int, list[int]] = defaultdict(list)  # by a frame's number
    notes: list[str] = []
    with ExitStack() as stack:
        messages = stack.enter_context(closing(decode_all(requests, 1, ExtractSettings().stall_seconds)))
        for _, message in filter(None, messages):
            match message:
                case Start():
                    start = message
                    for step, (number,) in enumerate(start.frame_numbers[grid]):
                        steps_showing[number].append(step)
                    if start.has_sound:
                        sound = stack.enter_context(wave.open(str(folder / SOUND_FILE), "wb"))
                        sound.setparams((1, 2, SAMPLE_RATE_HZ, 0, "NONE", ""))
                case Frames(numbers, pixels):
                    for number, frame in zip(numbers, pixels, strict=True):
                        for step in steps_showing[number]:
                            Image.fromarray(frame).save(folder / f"{step:03d}.png", compress_level=1)
                case Samples(samples):
                    sound.writeframes((samples * 32768).round().clip(-32768, 32767).astype(np.int16).tobytes())
                case End():
                    notes += damage_note({str(video): message.damaged_frames})
                case Done():
                    notes += notes_on_kinds({str(video): message.kinds})
                case Failed(reason):
                    raise InputError(f"{video}: {reason}.")
    return start, notes
