"""A back end of your own, from frames to text. Copy this file anywhere, and run:

reelcap caption videos/ --plugin backend.py --model main-colour
reelcap evaluate --plugin backend.py --model main-colour --videos videos/ --captions captions.csv
"""

import numpy as np

import reelcap

COLOURS = {
    "red": (200, 40, 40),
    "green": (40, 160, 60),
    "blue": (40, 80, 200),
    "dark": (20, 20, 20),
    "pale": (220, 220, 220),
}


class MainColour(reelcap.Backend):
    frames = 3

    def caption(self, clips: list[reelcap.DecodedClip], n_best: int) -> list[str]:
        return [describe(clip.frames) for clip in clips]


def describe(frames: np.ndarray) -> str:
    """A caption for uint8 RGB frames, (3, height, width, 3). Call your own model here."""
    first = main_colour(frames[0])
    last = main_colour(frames[-1])
    return f"A {first} scene." if first == last else f"A {first} scene turns {last}."


def main_colour(frame: np.ndarray) -> str:
    mean = frame.mean(axis=(0, 1))
    return min(COLOURS, key=lambda name: np.abs(mean - COLOURS[name]).sum())


MAIN_COLOUR = reelcap.BackendSpec(name="main-colour", build=MainColour)
