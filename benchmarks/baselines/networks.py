"""The networks as a research script runs them: fp32, default layout, batch norms and torch's pools as published.

They share no layer with `extractors/`, so the tests also use them as references. Each takes the tensors of a checkpoint
in its first-listed layout, and gives a function from windows (B, frames, 3, h, w) or sound (B, samples) to features.
"""

import math

import numpy as np
import torch
from torch.nn import functional as F


def plain_network(name, tensors):
    builders = {"i3d": resnet_i3d, "i3d-inception": inception_i3d, "c3d": c3d, "vggish": vggish}
    return torch.inference_mode()(builders[name](tensors) if name in builders else timm_model(name, tensors))


def _loaded(model, tensors):
    model.load_state_dict({key: tensors[key] for key in model.state_dict()})
    return model.to(next(iter(tensors.values())).device).eval()


def timm_model(name, tensors):
    import timm

    model = _loaded(timm.create_model(name, num_classes=0), tensors)
    return lambda windows: model(windows[:, 0].contiguous())


def resnet_i3d(tensors):
    from pytorchvideo.models.hub import i3d_r50

    body = torch.nn.Sequential(*_loaded(i3d_r50(), tensors).blocks[:-1])
    return lambda windows: body(windows.transpose(1, 2).contiguous()).mean((2, 3, 4))


def c3d(tensors):
    def forward(windows):
        x = windows.transpose(1, 2).contiguous()
        for layer in ("1a", "2a", "3a", "3b", "4a", "4b", "5a", "5b"):
            x = F.conv3d(x, tensors[f"conv{layer}.conv.weight"], tensors[f"conv{layer}.conv.bias"], padding=1).relu_()
            if layer in ("1a", "2a", "3b", "4b", "5b"):
                x = F.max_pool3d(x, (1, 2, 2) if layer == "1a" else 2, padding=(0, 1, 1) if layer == "5b" else 0)
        return F.linear(x.flatten(1), tensors["fc6.weight"], tensors["fc6.bias"]).relu_()

    return forward


def inception_i3d(tensors):
    def same(x, kernel, stride):
        totals = [(math.ceil(n / s) - 1) * s + k - n for n, k, s in zip(x.shape[2:], kernel, stride, strict=True)]
        return F.pad(x, [side for total in reversed(totals) for side in (total // 2, total - total // 2)])

    def unit(x, name, stride=1):
        weight = tensors[f"{name}.conv3d.weight"]
        if stride == 1:
            x = F.conv3d(x, weight, padding="same")
        else:
            x = F.conv3d(same(x, weight.shape[2:], [stride] * 3), weight, stride=stride)
        norm = [tensors[f"{name}.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(x, *norm, eps=1e-3).relu_()

    def pool(x, kernel, stride):
        return F.max_pool3d(same(x, kernel, stride), kernel, stride)

    def mixed(x, *blocks):
        for name in (f"Mixed_{block}" for block in blocks):
            pairs = [unit(unit(x, f"{name}.{branch}a"), f"{name}.{branch}b") for branch in ("b1", "b2")]
            x = torch.cat([unit(x, f"{name}.b0"), *pairs, unit(F.max_pool3d(x, 3, 1, 1), f"{name}.b3b")], dim=1)
        return x

    def forward(windows):
        x = pool(unit(windows.transpose(1, 2).contiguous(), "Conv3d_1a_7x7", 2), (1, 3, 3), (1, 2, 2))
        x = pool(unit(unit(x, "Conv3d_2b_1x1"), "Conv3d_2c_3x3"), (1, 3, 3), (1, 2, 2))
        x = pool(mixed(x, "3b", "3c"), (3, 3, 3), (2, 2, 2))
        x = pool(mixed(x, "4b", "4c", "4d", "4e", "4f"), (2, 2, 2), (2, 2, 2))
        x = mixed(x, "5b", "5c")
        return F.avg_pool3d(x, (2, *x.shape[3:]), 1).mean((2, 3, 4))

    return forward


def log_mel(samples):
    """NumPy (B, samples) to (B, frames, 64)."""
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(400) / 400)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400, axis=1)[:, ::160]
    bins, low, high = (1127 * np.log(1 + hertz / 700) for hertz in (np.arange(257) * 31.25, 125, 7500))
    edges = np.linspace(low, high, 66)
    triangles = np.stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(64)], axis=1)
    return np.log(np.abs(np.fft.rfft(frames * hann, 512)) @ triangles + 0.01).astype(np.float32)


def vggish(tensors):
    def forward(samples):
        x = torch.from_numpy(log_mel(samples.cpu().numpy()))[:, None].to(samples.device)
        for index in (0, 3, 6, 8, 11, 13):
            x = F.conv2d(x, tensors[f"features.{index}.weight"], tensors[f"features.{index}.bias"], padding=1).relu_()
            if index in (0, 3, 8, 13):
                x = F.max_pool2d(x, 2)
        x = x.transpose(1, 3).transpose(1, 2).flatten(1)
        for index in (0, 2, 4):
            x = F.linear(x, tensors[f"embeddings.{index}.weight"], tensors[f"embeddings.{index}.bias"]).relu_()
        return x

    return forward
