"""Small captioned datasets, rendered on the spot, whose captions need every kind of stream.

Colour and shape show in any frame. The direction shows only in motion: the shapes start anywhere and wrap around the
edges, so every frame is equally likely whichever way they go. The last words are only in the sound.
"""

import csv
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from reelcap.data.atomic import written_aside
from reelcap.extractors.spec import SAMPLE_RATE_HZ

WIDTH, HEIGHT = 192, 144
SECONDS = 2
FRAME_RATE = 12
SUPERSAMPLING = 3
HELD_OUT = 1 / 7
"""The share of clips in validation, and in test."""

COLOURS = {"red": (245, 70, 70), "green": (70, 215, 110), "blue": (70, 150, 255), "yellow": (255, 215, 70)}
SHAPES = {"circles": (1.0,) * 48, "squares": (1.2,) * 4, "triangles": (1.3,) * 3, "stars": (1.3, 0.55) * 5}
"""For each shape, the distance of each of its corners from the centre."""
DIRECTIONS = {"to the left": (0, -1), "to the right": (0, 1), "upwards": (-1, 0), "downwards": (1, 0)}
SOUNDS = ("a bell rings", "a drum beats", "a siren wails", "the wind blows")
SENTENCES = (
    "{colour} {shape} drift {direction} while {sound}",
    "{colour} {shape} move {direction} as {sound}",
    "some {colour} {shape} slide {direction} while {sound}",
)


@dataclass(frozen=True)
class Scene:
    colour: str
    shape: str
    direction: str
    sound: str


def demo_scenes(clips: int, seed: int) -> list[Scene]:
    """A scene for each clip, shuffled. None repeats until all 256 are used, so the test clips are new combinations."""
    scenes = [Scene(*words) for words in itertools.product(COLOURS, SHAPES, DIRECTIONS, SOUNDS)]
    order = np.random.default_rng(seed).permutation(len(scenes))
    return [scenes[order[index % len(scenes)]] for index in range(clips)]


def render_demo(folder: Path, clips: int = 224, seed: int = 0) -> tuple[Path, Path]:
    """Write the demo's dataset, and give its videos' folder and its caption file.

    The same arguments give the same bytes, so a repeated run is cached.
    """
    return _render(folder, demo_scenes(clips, seed), max(1, round(clips * HELD_OUT)), SENTENCES, seed)


def render_tiny(folder: Path) -> tuple[Path, Path]:
    """Write a dataset for tests, and give its videos' folder and its caption file.

    It has eight scenes of one sentence each, three times to train on and once in each other split.
    """
    choices = ["red", "blue"], ["circles"], ["to the left", "to the right"], ["a bell rings", "a drum beats"]
    scenes = [Scene(*words) for words in itertools.product(*choices)]
    return _render(folder, scenes * 5, len(scenes), SENTENCES[:1], seed=0)


def _render(
    folder: Path, scenes: Sequence[Scene], held_out: int, sentences: Sequence[str], seed: int
) -> tuple[Path, Path]:
    """Write a video of each scene and a table of their captions, and give the videos' folder and the table.

    The last `held_out` scenes are the test split, and as many before them the validation split.
    """
    videos = folder / "videos"
    captions = folder / "captions.csv"
    rows = [("video", "caption", "split")]
    for index, scene in enumerate(scenes):
        random = np.random.default_rng([seed, index])
        name = f"clip{index:03d}"
        _encode(videos / f"{name}.mp4", _frames(scene, random), _sound(scene.sound, random))
        if index >= len(scenes) - held_out:
            split = "test"
        elif index >= len(scenes) - 2 * held_out:
            split = "val"
        else:
            split = "train"
        rows += [(name, sentence.format(**vars(scene)), split) for sentence in sentences]
    with written_aside(captions) as aside, aside.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return videos, captions


def _frames(scene: Scene, random: np.random.Generator) -> list[np.ndarray]:
    """The RGB frames of a clip in which the scene's shapes drift over a dark sky."""
    top_colour = random.uniform((14, 16, 30), (26, 28, 48))
    bottom_colour = random.uniform((30, 32, 50), (48, 48, 72))
    gradient = np.linspace(top_colour, bottom_colour, HEIGHT).astype(np.uint8)
    sky = Image.fromarray(gradient[:, None].repeat(WIDTH, axis=1))
    shapes = _shapes(scene, random)
    start = random.integers((HEIGHT, WIDTH))
    velocity = np.array(DIRECTIONS[scene.direction]) * random.uniform(2.0, 3.5)  # pixels a frame
    frames = []
    for index in range(SECONDS * FRAME_RATE):
        shift = (start + index * velocity).round().astype(int)
        layer = Image.fromarray(np.roll(shapes, shift, axis=(0, 1)))
        frame = sky.copy()
        frame.paste(layer, mask=layer)
        frames.append(np.asarray(frame))
    return frames


def _shapes(scene: Scene, random: np.random.Generator) -> np.ndarray:
    """An RGBA layer with four glowing shapes in two staggered rows, which can be rolled around its edges."""
    mask = Image.new("L", (WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING))
    corners = np.array(SHAPES[scene.shape])
    for place in ((0.17, 0.25), (0.60, 0.25), (0.40, 0.75), (0.83, 0.75)):
        centre = np.array(place) * (WIDTH, HEIGHT) + random.uniform(-4, 4, 2)
        angles = np.linspace(0, 2 * np.pi, len(corners), endpoint=False) + random.uniform(0, 2 * np.pi)
        outline = centre + random.uniform(16, 21) * corners[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
        ImageDraw.Draw(mask).polygon((outline * SUPERSAMPLING).ravel().tolist(), fill=255)
    mask = mask.reduce(SUPERSAMPLING)
    opacity = np.maximum(np.asarray(mask), np.asarray(mask.filter(ImageFilter.GaussianBlur(3))) // 2)
    colour = np.clip(COLOURS[scene.colour] + random.uniform(-12, 12, 3), 0, 255).astype(np.uint8)
    return np.dstack([np.broadcast_to(colour, (HEIGHT, WIDTH, 3)), opacity])


def _sound(sound: str, random: np.random.Generator) -> np.ndarray:
    """The samples of one of `SOUNDS`, at a random pitch and loudness."""
    time = np.arange(SECONDS * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ + random.uniform(0, 1)
    pitch = random.uniform(0.9, 1.1)
    since_strike = time % random.uniform(0.35, 0.5)
    if sound == "a bell rings":
        partials = sum(np.sin(2 * np.pi * 1500 * pitch * ratio * time) / ratio for ratio in (1, 2, 2.76))
        wave = partials * np.exp(-5 * since_strike)
    elif sound == "a drum beats":
        wave = np.sin(2 * np.pi * 170 * pitch * since_strike * (1 - since_strike)) * np.exp(-14 * since_strike)
    elif sound == "a siren wails":
        wave = np.sin(2 * np.pi * np.cumsum(pitch * (750 + 200 * np.sin(2 * np.pi * 1.5 * time))) / SAMPLE_RATE_HZ)
    else:
        wave = np.convolve(random.normal(size=len(time)), np.hanning(14), "same") * (1.5 + np.sin(4 * pitch * time))
    return (random.uniform(0.25, 0.5) * wave / np.abs(wave).max()).astype(np.float32)


def _encode(path: Path, frames: list[np.ndarray], samples: np.ndarray) -> None:
    """Write the frames and the sound as an MP4 file. One thread encodes, so that the bytes are always the same."""
    with written_aside(path) as aside, av.open(str(aside), "w", format="mp4") as container:
        picture = container.add_stream("libx264", FRAME_RATE, {"preset": "superfast", "crf": "22", "threads": "1"})
        picture.width, picture.height = WIDTH, HEIGHT
        picture.pix_fmt = "yuv420p"
        sound = container.add_stream("aac", SAMPLE_RATE_HZ, {"aac_coder": "fast"}, layout="mono", bit_rate=32_000)
        for frame in frames:
            container.mux(picture.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(picture.encode(None))
        track = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        track.sample_rate = SAMPLE_RATE_HZ
        track.pts = 0
        container.mux([*sound.encode(track), *sound.encode(None)])
