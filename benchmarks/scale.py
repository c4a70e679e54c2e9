"""Time and peak memory as the store and the videos grow. Run: python -m benchmarks.scale (Linux).

Each measurement has a fresh process, so that its peak memory is its own.
"""

import argparse
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from reelcap.data.digests import hashed_files
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import Store
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.features.plan import manifest, plan
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.extract import GROUP_SIZE, ExtractSettings
from reelcap.pipeline.storage.readings import video_readings

SETTINGS = ExtractSettings(device="cpu", workers=1)
STORED = Stream("frame-difference", 12)
STORED_WIDTH = 82
VIDEO_STREAMS = [Stream("frame-difference", 80), Stream("log-mel", 80)]  # cheap, so that decoding is what is timed
READS = 1000
FRAME_RATE = 24
SOUND_RATE = 48_000
LOOP_SECONDS = 4


def peak_megabytes(process: int | str = "self") -> str:
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return f"{int(kilobytes) / 1024:.0f} MB"


def in_fresh_process(work: Callable, *arguments: object) -> None:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        process.submit(work, *arguments).result()


def print_row(work: str, seconds: float, decoder_peak: str = "") -> None:
    print(f"| {work} | {seconds:.2f} s | {peak_megabytes()} | {decoder_peak} |", flush=True)


def stand_ins(folder: Path, count: int) -> dict[str, Path]:
    return {f"v{index}": folder / "videos" / f"v{index}.mp4" for index in range(count)}


def fill_store(folder: Path, count: int) -> None:
    """A few bytes stand in for each video. Its features are random, in shards as large as extraction writes."""
    paths = list(stand_ins(folder, count).values())
    paths[0].parent.mkdir(parents=True)
    for path in paths:
        path.write_text(path.stem)
    readings, _ = video_readings(hashed_files(paths, folder), folder, SETTINGS)
    keys = [reading.key for reading in readings.values()]
    store = Store(folder, identify(STORED, SETTINGS, folder))
    values = np.random.default_rng(0).random((GROUP_SIZE, STORED.steps, STORED_WIDTH), np.float32)
    for start in range(0, count, len(values)):
        store.write([StoredVideo(*row) for row in zip(keys[start : start + len(values)], values, strict=False)], "fp32")


def measure_store(folder: Path, count: int) -> None:
    videos = stand_ins(folder, count)
    start = time.perf_counter()
    planned = plan(videos, [STORED], SETTINGS, folder)
    features = open_features(manifest(planned, STORED, folder), folder)
    features["v0"]
    assert planned.cached == len(features) == count
    print_row(f"{count:,} stored videos: plan, and open the features", time.perf_counter() - start)
    chosen = random.Random(0).choices(list(videos), k=READS)
    start = time.perf_counter()
    for video in chosen:
        features[video]
    print_row(f"{count:,} stored videos: read {READS:,} at random", time.perf_counter() - start)


def write_looped(path: Path, size: tuple[int, int], seconds: float) -> None:
    """Encode a moving square and a tone once, and repeat their packets. It decodes faster than real footage."""
    width, height = size
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("libx264", FRAME_RATE, {"preset": "ultrafast"}, width=width, height=height)
        sound = container.add_stream("aac", SOUND_RATE, layout="stereo")
        container.start_encoding()
        packets = []
        for index in range(LOOP_SECONDS * FRAME_RATE):
            planes = np.full((height * 3 // 2, width), 128, np.uint8)
            planes[height // 4 : height // 2, index * width // 200 :][:, : height // 4] = 235
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = index
            packets += pictures.encode(frame)
        tone = np.sin(np.arange(LOOP_SECONDS * SOUND_RATE) * 2 * np.pi * 440 / SOUND_RATE).astype(np.float32) / 2
        samples = av.AudioFrame.from_ndarray(np.stack([tone, tone]), format="fltp", layout="stereo")
        samples.sample_rate = SOUND_RATE
        samples.pts = 0
        samples.time_base = Fraction(1, SOUND_RATE)
        packets += [*pictures.encode(), *sound.encode(samples)]
        loop = sorted(((p.pts * p.time_base, p) for p in packets if p.pts >= 0), key=lambda timed: timed[0])
        for repeat in range(max(1, round(seconds / LOOP_SECONDS))):
            for offset, packet in loop:
                copy = av.Packet(bytes(packet))
                copy.stream = packet.stream
                copy.time_base = packet.time_base
                copy.is_keyframe = packet.is_keyframe
                copy.pts = copy.dts = round((repeat * LOOP_SECONDS + offset) / packet.time_base)
                container.mux(copy)


def measure_video(work: str, path: Path) -> None:
    from reelcap.data.video.decoders import _idle

    (group,) = plan({"long": path}, VIDEO_STREAMS, SETTINGS, path.parent).groups
    start = time.perf_counter()
    result = extract_group(group, SETTINGS, path.parent)
    assert not result.failed, result.failed
    print_row(work, time.perf_counter() - start, peak_megabytes(_idle[0].process.pid))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, nargs="*", default=[10_000, 100_000], help="store sizes, in videos")
    parser.add_argument("--minutes-4k", type=float, default=10, help="length of the 3840x2160 video; 0 skips it")
    parser.add_argument("--minutes-long", type=float, default=60, help="length of the 640x360 video; 0 skips it")
    options = parser.parse_args()
    print("| Work | Time | Peak memory | Decoder's peak memory |\n|---|---|---|---|", flush=True)
    for count in options.stored:
        with TemporaryDirectory() as folder:
            in_fresh_process(fill_store, Path(folder), count)
            in_fresh_process(measure_store, Path(folder), count)
    for size, minutes in [((3840, 2160), options.minutes_4k), ((640, 360), options.minutes_long)]:
        if minutes:
            with TemporaryDirectory() as folder:
                write_looped(path := Path(folder, "long.mp4"), size, minutes * 60)
                work = f"Extract {minutes:g} minutes of {size[0]}x{size[1]} H.264 with sound, at 80 steps"
                in_fresh_process(measure_video, work, path)


if __name__ == "__main__":
    main()
