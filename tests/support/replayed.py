"""A CUDA graph's likeness on the CPU. A replay runs the captured operators on the same tensors, and no Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nMore words.")
        result = operation(*arguments, **(options or {}))
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.calls.append((operation, arguments, options or {}, result))
        return result


def capture_on_cpu(work):
    with torch.random.fork_rng(devices=[]), _Recording() as recording:
        work()

    def replay():
        for operation, arguments, options, result in recording.calls:
            with torch.no_grad():
                fresh = operation(*arguments, **options)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.data.copy_(new)

    return replay
