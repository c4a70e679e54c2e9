"""VGGish's log-mel front end, and a sound stream with no weights that pools it."""

import torch
from torch import Tensor, nn

from reelcap.extractors.extractor import Extractor
from reelcap.extractors.spec import SAMPLE_RATE_HZ

WINDOW_SAMPLES = SAMPLE_RATE_HZ * 25 // 1000
HOP_SAMPLES = SAMPLE_RATE_HZ * 10 // 1000
FFT_SAMPLES = 512
BANDS = 64
LOWEST_HZ = 125.0
HIGHEST_HZ = 7500.0
FLOOR = 0.01
DESCRIPTION = f"log({FLOOR} + mel), {BANDS} bands, {LOWEST_HZ:g} to {HIGHEST_HZ:g} Hz, mono at {SAMPLE_RATE_HZ} Hz"


def mel_matrix() -> Tensor:
    """The mel filters, (frequency bins, BANDS): triangles of peak 1 that are straight in mel, not in hertz."""

    def mel(hertz: Tensor) -> Tensor:
        return 1127 * torch.log1p(hertz / 700)

    bins = mel(torch.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE_HZ, dtype=torch.float64))[:, None]
    lowest, highest = mel(torch.tensor([LOWEST_HZ, HIGHEST_HZ], dtype=torch.float64))
    edges = torch.linspace(lowest, highest, BANDS + 2, dtype=torch.float64)
    return (1 - (bins - edges[1:-1]).abs() / (edges[1] - edges[0])).relu()


class LogMel(nn.Module):
    """The log-mel spectrogram of (B, samples), as (B, frames, BANDS). It is computed in float64, as the original is."""

    window: Tensor
    mel: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(WINDOW_SAMPLES, dtype=torch.float64), persistent=False)
        self.register_buffer("mel", mel_matrix(), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        # Not torch.stft, which wants FFT_SAMPLES for each frame and so loses the last one.
        frames = samples.double().unfold(-1, WINDOW_SAMPLES, HOP_SAMPLES)
        magnitudes = torch.fft.rfft(frames * self.window, FFT_SAMPLES).abs()
        return torch.log(magnitudes @ self.mel + FLOOR).float()


class PooledLogMel(Extractor):
    """Each band's level above silence, and how much it varies, over the patch."""

    preprocessing = DESCRIPTION

    def __init__(self) -> None:
        super().__init__()
        self.log_mel = LogMel()

    def forward(self, samples: Tensor) -> Tensor:
        # Silence gives zeros, as a video without sound does.
        levels = self.log_mel(samples) - torch.tensor(FLOOR).log()
        return torch.cat([levels.mean(1), levels.std(1)], dim=1)


def build(name: str, checkpoint: None) -> Extractor:
    return PooledLogMel()
