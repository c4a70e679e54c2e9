"""Extraction speed: python -m benchmarks.extraction [both] [shared] [laptop] [--device cuda]

Weights are seeded, which changes no timing, but for Inception-I3D's once .ci/fetch-test-weights has run. `both` and
`shared` need torch, timm, h5py, av, decord, soxr and pytorchvideo; `laptop` runs the installed command.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.baselines.extraction import extract_one
from benchmarks.baselines.networks import plain_network
from benchmarks.extraction_command import command_against_networks
from benchmarks.pairs import compare, print_table
from data.video.scan import scan_video
from extractors.checkpoint import read_checkpoint
from extractors.registry import spec
from pipeline.devices import choose_device
from pipeline.features.build import build_extractor
from pipeline.features.groups import extract_group
from pipeline.features.identity import Stream
from pipeline.features.networks import load_network
from pipeline.features.plan import manifest, plan
from pipeline.features.stored import open_features
from pipeline.settings.extract import ExtractSettings
from tests.support.checkpoints import write_seeded
from tests.support.kinetics_weights import ARCHIVE, write_kinetics_checkpoint
from tests.support.videos import write_video

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
IMAGE = "inception_resnet_v2.tf_in1k"


class Ours:
    """Extracts into an empty store at each call. Networks are loaded beforehand, as the baseline's are."""

    def __init__(self, clips, streams, settings, scratch):
        self.settings, self.scratch = settings, scratch
        self.plan = plan({clip.name: clip for clip in clips}, streams, settings, scratch / "planning")
        for identity in self.plan.identities.values():
            load_network(identity, settings, scratch / "planning")

    def __call__(self):
        self.cache = Path(tempfile.mkdtemp(dir=self.scratch))
        for group in self.plan.groups:
            if failed := extract_group(group, self.settings, self.cache).failed:
                sys.exit(f"Could not extract {failed}")

    def features(self, stream):
        return open_features(manifest(self.plan, stream, self.cache), self.cache)


def cosines(ours, theirs):
    """Of each step of each video in `theirs`."""
    pairs = (np.concatenate([features[video] for video in theirs]) for features in (ours, theirs))
    return torch.cosine_similarity(*(torch.from_numpy(steps).double() for steps in pairs)).numpy()


def both(clips, options, scratch, notes):
    long, short = options.steps, max(1, options.steps * 3 // 4)
    grids = {IMAGE: (long, short), "i3d": (long,), "c3d": (short,), "vggish": (short,)}
    streams = [Stream(name, steps) for name in grids for steps in grids[name]]
    weights = {name: write_seeded(name, scratch) for name in grids}
    device = choose_device(options.device)
    scripts = {}
    for name, path in weights.items():
        tensors = {key: value.to(device) for key, value in read_checkpoint(path).tensors.items()}
        preprocessing = build_extractor(name, path).extractor.preprocessing
        scripts[name] = getattr(preprocessing, "apply", None), plain_network(name, tensors)
    plain = {stream: {} for stream in streams}

    def baseline():
        for name, (prepare, network) in scripts.items():
            for clip in clips:
                by_grid = extract_one(clip, spec(name), grids[name], prepare, network, device) or ()
                for steps, features in zip(grids[name], by_grid, strict=False):
                    np.save(scratch / f"{clip.stem}-{name}-{steps}.npy", features)
                    plain[Stream(name, steps)][clip.name] = features

    settings = ExtractSettings(weights={name: str(path) for name, path in weights.items()}, device=options.device)
    half = "fp16" if device.type == "cuda" else "bf16"
    ours = {name: Ours(clips, streams, replace(settings, precision=name), scratch) for name in ("fp32", half)}
    work = f"`both` preset's networks, {len(clips)} clips at {long} and {short} steps"
    yield compare(f"{work}, fp32", baseline, ours["fp32"], options.pairs)
    yield compare(f"The same, our fp32 against our {half}", ours["fp32"], ours[half], options.pairs, half == "fp16")
    for precision, run in ours.items():
        least = {stream: cosines(run.features(stream), plain[stream]).min() for stream in streams if plain[stream]}
        listed = ", ".join(f"{stream.name} at {stream.steps} steps {value:.6f}" for stream, value in least.items())
        notes.append(f"Least cosine of our {precision} to plain fp32: {listed}.")


def shared(clips, options, scratch, notes):
    real = ARCHIVE.is_file()
    weights = write_kinetics_checkpoint(scratch) if real else write_seeded("i3d-inception", scratch)
    settings = ExtractSettings(weights={"i3d-inception": str(weights)}, device=options.device)
    streams = [Stream(name, options.shared_steps) for name in ("i3d-inception", "i3d-inception-shared")]
    windowed, joined = (Ours(clips, [stream], settings, scratch) for stream in streams)
    durations = [scan_video(clip).duration_seconds for clip in clips]
    work = f"Inception-I3D, shared against {options.shared_steps} windows, {len(clips)} x {np.mean(durations):.1f} s"
    yield compare(work, windowed, joined, options.pairs, warm_up=choose_device(options.device).type == "cuda")
    if real:
        values = cosines(joined.features(streams[1]), windowed.features(streams[0]))
        distinct = np.mean([len(np.unique(rows, axis=0)) for rows in joined.features(streams[1]).values()])
        notes.append(
            f"Shared against windowed features, real weights: mean cosine {values.mean():.3f}, least "
            f"{values.min():.3f}; {distinct:.0f} distinct vectors a clip."
        )


def typical_clips(folder, count, scratch):
    """Those nearest the folder's median duration; generated ones if there is no such folder."""
    if not folder.is_dir():
        print(f"{folder} is not there, so the clips are generated.", file=sys.stderr)
        paths = [scratch / "clips" / f"{seed}.mp4" for seed in range(count)]
        return [write_video(path, 9, True, seed, rate=30, size=(480, 360)) for seed, path in enumerate(paths)]
    durations = {path: scan_video(path).duration_seconds for path in sorted(folder.iterdir())}
    median = np.median(list(durations.values()))
    return sorted(durations, key=lambda path: abs(durations[path] - median))[:count]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="both|shared|laptop", help="default: all; on a GPU, the first two")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--videos", type=Path, default=DATA / "msvd" / "YouTubeClips")
    parser.add_argument("--clips", type=int, help="default: 1 on a CPU, 16 on a GPU")
    parser.add_argument("--steps", type=int, help="the longer grid of `both`; default: 4 on a CPU, 80 on a GPU")
    parser.add_argument("--shared-steps", type=int, default=80)
    parser.add_argument("--laptop-videos", type=Path, default=DATA / "msrvtt-800" / "videos")
    parser.add_argument("--laptop-clips", type=int, default=40, help="start-up weighs heavily on fewer than 800")
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    on_gpu = choose_device(options.device).type == "cuda"
    options.steps = options.steps or (80 if on_gpu else 4)
    chosen = options.only or ["both", "shared", *([] if on_gpu else ["laptop"])]
    if unknown := set(chosen) - {"both", "shared", "laptop"}:
        parser.error(f"no benchmark is called {unknown.pop()}")
    notes = []

    def comparisons(scratch):
        for benchmark in (both, shared):
            if benchmark.__name__ in chosen:
                clips = typical_clips(options.videos, options.clips or (16 if on_gpu else 1), scratch)
                yield from benchmark(clips, options, scratch, notes)
        if "laptop" in chosen:
            clips = typical_clips(options.laptop_videos, options.laptop_clips, scratch)
            yield command_against_networks(clips, options.device, options.pairs, scratch, notes)

    with tempfile.TemporaryDirectory() as scratch:
        print_table(comparisons(Path(scratch)))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
