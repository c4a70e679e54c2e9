"""A little of each kind of work that a run gives a GPU, so that a fault shows before the extraction and not after."""

import torch
from torch import nn


def choose_kernels() -> None:
    """Turn off two kinds of kernel that torch would otherwise prefer on some GPUs."""
    # cuDNN's attention plans anew for each shape, which changes with each token, and has corrupted generated text.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Newer torches compile some kernels as they run, with Triton. That needs gcc and Python.h, which hosts lack.
    if native := getattr(torch.backends, "python_native", None):
        for language in native.available_dsls:
            getattr(native, language).enabled = False


def rehearse(device: torch.device) -> None:
    """Run a tiny network forward and backward on `device`, and update it. The caller's random state is left alone."""
    torch.ones(1, device=device).add(1).item()
    generators = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(generators), torch.inference_mode(False), torch.enable_grad():
        convolution = nn.Conv3d(3, 8, 3, device=device)
        lstm = nn.LSTM(8, 8, batch_first=True, device=device)
        steps, _ = lstm(convolution(torch.rand(2, 3, 6, 3, 3, device=device)).flatten(2).mT)
        attention = steps[:, :1] @ steps.mT  # one query, as in a search: its gradient is an outer product
        scores = (attention.softmax(dim=-1) @ steps).log_softmax(dim=-1)
        scores.topk(2).values.sum().backward()
        torch.optim.AdamW([*convolution.parameters(), *lstm.parameters()], fused=True).step()
        convolution.weight.sum().item()
