"""Loading a network as users do, and something to show it."""

import numpy as np
import torch

from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.settings.extract import ExtractSettings


def load(name, cache, weights=None, **options):
    settings = ExtractSettings(weights={name: str(weights)} if weights else {}, **{"device": "cpu"} | options)
    return load_network(identify(Stream(name, 4), settings, cache), settings, cache)


def blocky_frames(count, height=72, width=96, seed=0):
    colours = np.random.default_rng(seed).integers(0, 256, (count, height // 8, width // 8, 3), dtype=np.uint8)
    return colours.repeat(8, axis=1).repeat(8, axis=2)


def inputs_for(network, count=2):
    if network.spec.kind == "sound":
        return torch.sin(torch.arange(15_600) * torch.linspace(0.1, 1.5, count)[:, None]) / 2
    return network.prepare(blocky_frames(count * network.spec.frames)).unflatten(0, (count, -1))


def least_cosine(ours, theirs):
    ours, theirs = (torch.as_tensor(features).cpu().double() for features in (ours, theirs))
    return torch.cosine_similarity(ours, theirs, dim=-1).min().item()
