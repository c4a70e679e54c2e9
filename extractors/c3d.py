"""C3D (Tran et al. 2015) trained on Sports-1M: fc6 after its ReLU, 4096-d.

Three ports of the weights circulate. Each names its layers and prepares its frames in its own way.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from reelcap.extractors.checkpoint import Checkpoint, load_strictly
from reelcap.extractors.extractor import Extractor, channels_then_time
from reelcap.extractors.max_pool import MaxPool
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.spec import Download

SOURCE = Download(
    url="https://download.openmmlab.com/mmaction/recognition/c3d/c3d_sports1m_pretrain_20201016-dcc47ddc.pth",
    sha256="dcc47ddcdc7dd62eabc24bc70491b47c82b3b1045b864c52f6bdb669243dfcff",
)
STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
POOLS = (
    ((1, 2, 2), (0, 0, 0)),
    ((2, 2, 2), (0, 0, 0)),
    ((2, 2, 2), (0, 0, 0)),
    ((2, 2, 2), (0, 0, 0)),
    ((2, 2, 2), (0, 1, 1)),
)
"""The size and padding of the pool after each stage."""


def _pixels_less_mean(mean: tuple[float, float, float], resize: int | tuple[int, int], bgr: bool) -> Pixels:
    """Preprocessing that only subtracts `mean`, since every port keeps pixels on the scale of 0 to 255."""
    first, second, third = (value / 255 for value in mean)
    return Pixels(resize=resize, crop=(112, 112), mean=(first, second, third), std=(1 / 255,) * 3, bgr=bgr)


@dataclass(frozen=True)
class Flavour:
    """One port of the weights."""

    layers: tuple[str, ...]
    """The file's names for the eight convolutions and fc6."""
    pixels: Pixels


FLAVOURS = {
    "mmaction2": Flavour(
        (*(f"conv{layer}.conv" for layer in ("1a", "2a", "3a", "3b", "4a", "4b", "5a", "5b")), "fc6"),
        _pixels_less_mean((104, 117, 128), resize=128, bgr=False),
    ),
    # These are Caffe's weights, so they get Caffe's input, not that of the port's own demo.
    "DavideA": Flavour(
        (*(f"conv{layer}" for layer in ("1", "2", "3a", "3b", "4a", "4b", "5a", "5b")), "fc6"),
        _pixels_less_mean((90.25, 97.66, 101.41), resize=(128, 171), bgr=True),
    ),
    "jfzhang95": Flavour(
        (*(f"features.{index}" for index in (0, 3, 6, 8, 11, 13, 16, 18)), "classifier.0"),
        _pixels_less_mean((90, 98, 102), resize=(128, 171), bgr=True),
    ),
}
_AFTER_FC6 = ("fc7.", "fc8.", "classifier.3.", "classifier.6.", "cls_head.")


class C3D(Extractor):
    def __init__(self, preprocessing: Pixels) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self.layers = nn.Sequential()
        channels = 3
        for stage, (size, padding) in zip(STAGES, POOLS, strict=True):
            for width in stage:
                self.layers.extend([nn.Conv3d(channels, width, 3, padding=1), nn.ReLU(inplace=True)])
                channels = width
            self.layers.append(MaxPool(size, size, padding))
        self.layers.extend([nn.Flatten(), nn.Linear(512 * 4 * 4, 4096), nn.ReLU()])

    def forward(self, windows: Tensor) -> Tensor:
        return self.layers(channels_then_time(windows))


def source(name: str) -> Download:
    return SOURCE


def architecture(name: str) -> nn.Module:
    return C3D(FLAVOURS["mmaction2"].pixels)


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    """C3D with a checkpoint of any of the ports, which is recognised by the name of its first layer."""
    tensors = {key.removeprefix("backbone."): value for key, value in checkpoint.tensors.items()}
    flavour = max(FLAVOURS.values(), key=lambda flavour: f"{flavour.layers[0]}.weight" in tensors)
    with torch.device("meta"):
        network = C3D(flavour.pixels)
    weighted = [f"layers.{index}" for index, layer in enumerate(network.layers) if hasattr(layer, "weight")]
    network_keys = {
        f"{file_layer}.{part}": f"{layer}.{part}"
        for file_layer, layer in zip(flavour.layers, weighted, strict=True)
        for part in ("weight", "bias")
    }
    renamed = {network_keys.get(key, key): value for key, value in tensors.items() if not key.startswith(_AFTER_FC6)}
    load_strictly(network, renamed, checkpoint.path, name)
    return network
