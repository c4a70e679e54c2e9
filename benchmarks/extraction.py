"""Extraction speed: python -m benchmarks.extraction [PRESET...] [shared] [laptop] [--device cuda]

Weights are seeded, which changes no timing, but for Inception-I3D's once .ci/fetch-test-weights has run. `laptop`
runs the installed command; the others need all of Reelcap's libraries but Prefect.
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
from benchmarks.clips import DATA, MSVD, WITH_SOUND, typical_clips
from benchmarks.extraction_command import command_against_networks
from benchmarks.pairs import compare, print_table
from reelcap.data.processes import keep_freed_memory
from reelcap.data.video.scan import scan_video
from reelcap.extractors.checkpoint import read_checkpoint
from reelcap.extractors.registry import spec
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.features.build import build_extractor
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.features.plan import manifest, merged, plan
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import load_recipe
from tests.support.checkpoints import write_seeded
from tests.support.kinetics_weights import ARCHIVE, write_kinetics_checkpoint

PRESETS = ["sbat-msrvtt", "tdam-msrvtt", "both"]
CHOICES = [*PRESETS, "shared", "laptop"]


class Ours:
    """Extracts into an empty store at each call. Networks are loaded beforehand, as the baseline's are."""

    def __init__(self, clips, streams, settings, scratch):
        self.settings = settings
        self.scratch = scratch
        self.plan = plan({clip.name: clip for clip in clips}, streams, settings, scratch / "planning")
        for identity in self.plan.identities.values():
            load_network(identity, settings, scratch / "planning")

    def __call__(self):
        self.cache = Path(tempfile.mkdtemp(dir=self.scratch))
        for group in merged(self.plan.groups, 1):
            if failed := extract_group(group, self.settings, self.cache).failed:
                sys.exit(f"Could not extract {failed}")

    def features(self, stream):
        return open_features(manifest(self.plan, stream, self.cache), self.cache)


def cosines(ours, theirs):
    """The cosine between our features and the baseline's, for each step of each video in `theirs`."""
    pairs = (np.concatenate([features[video] for video in theirs]) for features in (ours, theirs))
    return torch.cosine_similarity(*(torch.from_numpy(steps).double() for steps in pairs)).numpy()


def networks(preset, clips, options, scratch, notes):
    """`--steps` shortens the 80-step grid, and the 60-step one in proportion."""
    grids = {}
    for model in load_recipe(preset).values():
        for name in model.extractors:
            grids[name] = (*grids.get(name, ()), max(1, model.steps * options.steps // 80))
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
    on_gpu = device.type == "cuda"
    ours = {"fp32": Ours(clips, streams, replace(settings, precision="fp32"), scratch)}
    duration = np.mean([scan_video(clip).duration_seconds for clip in clips])
    steps = " and ".join(map(str, dict.fromkeys(stream.steps for stream in streams)))
    work = f"`{preset}`'s networks at {steps} steps, {len(clips)} x {duration:.0f} s with sound"
    yield compare(f"{work}, fp32", baseline, ours["fp32"], options.pairs, on_gpu)
    if options.half or on_gpu:
        half = "fp16" if on_gpu else "bf16"
        ours[half] = Ours(clips, streams, replace(settings, precision=half), scratch)
        yield compare(f"The same, with ours in {half}", baseline, ours[half], options.pairs, on_gpu)
    for precision, run in ours.items():
        least = {stream: cosines(run.features(stream), plain[stream]).min() for stream in streams if plain[stream]}
        listed = ", ".join(f"{stream.name} at {stream.steps} steps {value:.6f}" for stream, value in least.items())
        notes.append(f"{preset}: least cosine of our {precision} to plain fp32: {listed}.")


def shared(clips, options, scratch, notes):
    real = ARCHIVE.is_file()
    weights = write_kinetics_checkpoint(scratch) if real else write_seeded("i3d-inception", scratch)
    settings = ExtractSettings(weights={"i3d-inception": str(weights)}, device=options.device)
    streams = [Stream(name, options.steps) for name in ("i3d-inception", "i3d-inception-shared")]
    windowed, joined = (Ours(clips, [stream], settings, scratch) for stream in streams)
    durations = [scan_video(clip).duration_seconds for clip in clips]
    work = f"Inception-I3D, shared against {options.steps} windows, {len(clips)} x {np.mean(durations):.1f} s"
    yield compare(work, windowed, joined, options.pairs, warm_up=choose_device(options.device).type == "cuda")
    if real:
        values = cosines(joined.features(streams[1]), windowed.features(streams[0]))
        distinct = np.mean([len(np.unique(rows, axis=0)) for rows in joined.features(streams[1]).values()])
        notes.append(
            f"Shared against windowed features, real weights: mean cosine {values.mean():.3f}, least "
            f"{values.min():.3f}; {distinct:.0f} distinct vectors a clip."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="|".join(CHOICES), help="default: all; on a GPU, all but laptop")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--videos", type=Path, help="default: clips with sound for a preset, and MSVD's for shared")
    parser.add_argument("--clips", type=int, help="default: 1 on a CPU, 16 on a GPU")
    parser.add_argument("--steps", type=int, default=80, help="fewer make a quicker and less faithful run")
    parser.add_argument("--half", action="store_true", help="also time half precision, as is always done on a GPU")
    parser.add_argument("--laptop-videos", type=Path, default=DATA / "msrvtt-800" / "videos")
    parser.add_argument("--laptop-clips", type=int, default=40, help="start-up weighs heavily on fewer than 800")
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    notes = []
    keep_freed_memory()  # as our extraction does, so that the baselines gain from it too
    on_gpu = choose_device(options.device).type == "cuda"
    chosen = options.only or CHOICES[: -1 if on_gpu else None]
    count = options.clips or (16 if on_gpu else 1)
    if unknown := set(chosen) - set(CHOICES):
        parser.error(f"no benchmark is called {unknown.pop()}")

    def comparisons(scratch):
        for preset in (name for name in PRESETS if name in chosen):
            clips = typical_clips(options.videos or WITH_SOUND, count, scratch)
            if not all(scan_video(clip).has_sound for clip in clips):
                parser.error("these clips have no sound, so VGGish would run on neither side")
            yield from networks(preset, clips, options, scratch, notes)
        if "shared" in chosen:
            yield from shared(typical_clips(options.videos or MSVD, count, scratch), options, scratch, notes)
        if "laptop" in chosen:
            clips = typical_clips(options.laptop_videos, options.laptop_clips, scratch)
            yield command_against_networks(clips, options.device, options.pairs, scratch, notes)

    with tempfile.TemporaryDirectory() as scratch:
        print_table(comparisons(Path(scratch)))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
