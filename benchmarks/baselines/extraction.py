"""The usual extraction script: a decode for each extractor, one video a batch, nothing overlapped.

It reads the same frames through the same decoders and preprocessing as Reelcap, so only the way of working differs.
An extractor that serves two grids decodes once for both, and a frame is resized once however many windows hold it.
"""

import numpy as np
import torch

from reelcap.data.video.grid import Windows, frames_shown, step_centres
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import scan_video
from reelcap.data.video.sound import Sound
from reelcap.extractors.spec import PATCH_SAMPLES, SAMPLE_RATE_HZ


def extract_one(path, spec, grids, prepare, network, device):
    """Features (steps, width) for each number of steps in `grids`; None for a sound network and a silent video."""
    scan = scan_video(path)
    duration = scan.duration_seconds
    if spec.kind == "sound":
        if not scan.has_sound:
            return None
        centres = np.concatenate([step_centres(steps, duration) for steps in grids])
        sound = Sound(scan, SAMPLE_RATE_HZ)
        patches = {at: sound.patch(sound.patch_at(PATCH_SAMPLES, at, 0, duration)) for at in sorted(centres)}
        inputs = torch.from_numpy(np.stack([patches[centre] for centre in centres])).to(device)
    else:
        times = [window for steps in grids for window in Windows(steps, spec.frames, spec.frame_rate).seconds(duration)]
        windows = [frames_shown(scan.frame_seconds, window, 0, duration) for window in times]
        numbers = np.unique(windows)
        pictures = Pictures(scan)
        frames = prepare(torch.from_numpy(np.stack([pictures.frame(number) for number in numbers])))
        inputs = frames.to(device)[torch.from_numpy(np.searchsorted(numbers, windows))]
    return np.split(network(inputs).cpu().numpy(), np.cumsum(grids)[:-1])
