"""VGGish (Hershey et al. 2017) with torchvggish's weights: 128-d, after the last ReLU and without PCA."""

import torch
from torch import Tensor, nn

from reelcap.extractors.checkpoint import Checkpoint, load_strictly
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.log_mel import DESCRIPTION, LogMel
from reelcap.extractors.spec import Download

SOURCE = Download(
    url="https://github.com/harritaylor/torchvggish/releases/download/v0.1/vggish-10086976.pth",
    sha256="10086976245803799d9194e9a73d9b6c1549c71d1b80106f5cade5608a561f4b",
)
STAGES = ((64,), (128,), (256, 256), (512, 512))


class VGGish(Extractor):
    preprocessing = DESCRIPTION

    def __init__(self) -> None:
        super().__init__()
        with torch.device("cpu"):  # no checkpoint fills these buffers in
            self.log_mel = LogMel()
        self.features = nn.Sequential()
        channels = 1
        for stage in STAGES:
            for width in stage:
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.embeddings = nn.Sequential(
            nn.Linear(6 * 4 * 512, 4096), nn.ReLU(), nn.Linear(4096, 4096), nn.ReLU(), nn.Linear(4096, 128), nn.ReLU()
        )

    def forward(self, samples: Tensor) -> Tensor:
        maps = self.features(self.log_mel(samples)[:, None])  # (B, 512, 6 times, 4 bands)
        return self.embeddings(maps.permute(0, 2, 3, 1).flatten(1))  # the weights expect TensorFlow's order


def source(name: str) -> Download:
    return SOURCE


def architecture(name: str) -> nn.Module:
    return VGGish()


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    with torch.device("meta"):
        network = VGGish()
    tensors = {key: value for key, value in checkpoint.tensors.items() if not key.startswith("pproc.")}
    load_strictly(network, tensors, checkpoint.path, name)
    return network
