"""A few frames of a long video, against reading it front to back: python -m benchmarks.seeking"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.clips import MSVD, typical_clips, write_long
from benchmarks.pairs import compare, print_table
from reelcap.data.video import pyav_frames
from reelcap.data.video.decode import decode
from reelcap.data.video.grid import Windows
from reelcap.data.video.messages import DecodeRequest, Frames


def few_frames(video, steps, pairs):
    """Each side also scans the video, and takes the six frames of its filmstrip."""
    found = {}

    def read(side):
        messages = decode(DecodeRequest(video, (Windows(steps),)))
        found[side] = np.concatenate([message.pixels for message in messages if isinstance(message, Frames)])

    def baseline():
        with patch.object(pyav_frames, "SEEKS", ()):
            read("whole")

    comparison = compare(f"{steps} frames of {video.name}", baseline, lambda: read("sought"), pairs, warm_up=False)
    assert np.array_equal(found["whole"], found["sought"]), "seeking gave other pixels"
    return comparison


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path, help="default: one of 1280x720 is made")
    parser.add_argument("--minutes", type=float, default=10, help="of the one that is made")
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 6, 12])
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, f"{options.minutes:g}-minutes-720p.mp4")
        video = options.video or write_long(made, options.minutes * 60, typical_clips(MSVD, 2, Path(folder)))
        print_table(few_frames(video, steps, options.pairs) for steps in options.steps)


if __name__ == "__main__":
    main()
