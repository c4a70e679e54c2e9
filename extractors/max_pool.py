"""3-d max pooling, an axis at a time."""

import torch
from torch import Tensor, nn

Size = tuple[int, int, int]


def same_padding(length: int, kernel: int, stride: int) -> tuple[int, int]:
    """TensorFlow's SAME padding, in front and behind: enough for ceil(length / stride) outputs, the odd one behind."""
    total = max(kernel - (length % stride or stride), 0)
    return total // 2, total - total // 2


class MaxPool(nn.Module):
    """Max pooling with ceil(length / stride) outputs an axis. The padding in front is `padding`, or else SAME's.

    torch's own pool also finds where each maximum lies, which took a third of Inception-I3D's time on a CPU.
    """

    def __init__(self, kernel: Size, stride: Size, padding: Size | None = None) -> None:
        super().__init__()
        self.kernel = kernel
        self.stride = stride
        self.padding = padding

    def forward(self, maps: Tensor) -> Tensor:
        for axis, (kernel, stride) in enumerate(zip(self.kernel, self.stride, strict=True)):
            if kernel > 1 or stride > 1:
                front = self.padding[axis] if self.padding else same_padding(maps.shape[2 + axis], kernel, stride)[0]
                maps = _pool_first_axis(maps.movedim(2 + axis, 0), kernel, stride, front).movedim(0, 2 + axis)
        return maps


def _pool_first_axis(values: Tensor, kernel: int, stride: int, front: int) -> Tensor:
    """Max-pool along the first axis, as if `front` values were padded before it."""
    pooled = values[::stride].clone()
    for offset in set(range(-front, kernel - front)) - {0}:
        first = max(0, -(offset // stride))  # earlier outputs would read the padding
        taps = values[first * stride + offset :: stride][: len(pooled) - first]
        reached = pooled[first : first + len(taps)]
        torch.maximum(reached, taps, out=reached)
    return pooled
