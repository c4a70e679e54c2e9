"""The whole `reelcap extract` command against its limit: the same networks on tensors that are ready."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.pairs import compare, seconds
from reelcap.data.video.scan import scan_video
from reelcap.extractors.spec import PATCH_SAMPLES
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.features.networks import load_network
from tests.support.checkpoints import write_seeded

PRESET = "laptop-sbat"


def command_against_networks(clips, device, pairs, scratch, notes):
    from reelcap.pipeline.settings.loading import load_settings

    image = load_settings(PRESET).streams["image"]
    overrides = [f"extract.weights.{image}={write_seeded(image, scratch)}", f"extract.device={device}"]
    settings = load_settings(PRESET, overrides)
    with_sound = sum(scan_video(clip).has_sound for clip in clips)
    work = []
    for name in settings.extractors:
        network = load_network(
            identify(Stream(name, settings.steps), settings.extract, scratch), settings.extract, scratch
        )
        steps = settings.steps * (with_sound if network.spec.kind == "sound" else len(clips))
        work.append((network, _ready_batch(network), steps))

    def bare():
        for network, batch, steps in work:
            for done in range(0, steps, len(batch)):
                network.run(batch[: steps - done])

    def command_on(some):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for clip in some:
            shutil.copy(clip, folder)
        reelcap = [Path(sys.executable).with_name("reelcap"), "extract", PRESET, "--videos", folder, "--json"]

        def command():
            options = ["--cache", tempfile.mkdtemp(dir=scratch), *(f"--set={override}" for override in overrides)]
            result = subprocess.run([*reelcap, *options], capture_output=True, text=True)
            if result.returncode or json.loads(result.stdout)["extracted"] != len(some):
                sys.exit(f"reelcap extract did not extract every clip:\n{result.stdout}{result.stderr}")

        return command

    one_clip_seconds = seconds(command_on(clips[:1]))
    title = f"`reelcap extract {PRESET}`, {len(clips)} clips, against the bare networks"
    comparison = compare(title, bare, command_on(clips), pairs, warm_up=False)
    notes.append(
        f"The command runs at {statistics.median(comparison.ratios):.0%} of the bare networks' rate. "
        f"On one clip it takes {one_clip_seconds:.1f} s, nearly all of it start-up."
    )
    return comparison


def _ready_batch(network):
    if network.spec.kind == "sound":
        batch = torch.rand(network.batch, PATCH_SAMPLES)
    else:
        frames = np.random.default_rng(0).integers(0, 256, (network.batch * network.spec.frames, 64, 64, 3), np.uint8)
        batch = network.prepare(frames).unflatten(0, (network.batch, -1))
    network.run(batch)  # warm, as the limit should be
    return batch
