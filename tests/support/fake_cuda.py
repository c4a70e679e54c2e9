"""A GPU made of torch's fake tensors, which have a device, a shape and a type but no values.

Mixing devices or types raises as it would on a real one. CPU tensors stay real. Whatever would make the host wait is
recorded, and what is read back comes from `FakeGpu.read_back`. The autograd engine needs a real device,
so `backward` only gives each weight a gradient; tests run it on the meta device instead.
"""

import warnings
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pipeline.devices import rehearsal

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
PRODUCTS = {"mm", "addmm", "bmm", "matmul", "linear", "convolution", "conv2d", "conv3d", "_thnn_fused_lstm_cell"}


class _Mode(FakeTensorMode):
    avoid_device_init = True  # though we tell everyone else that CUDA is available


class FakeGpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.fake = _Mode(allow_non_fake_inputs=True)
        self.waits = []
        """What made the host wait, each time."""
        self.uploaded_bytes = 0
        self.read_back = torch.zeros
        self.types = {}
        """By operation, the floating-point types that it was given."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [one for one in tree_leaves((arguments, options)) if isinstance(one, torch.Tensor)]
        from_gpu, device = any(isinstance(one, FakeTensor) for one in tensors), options.get("device")
        to_gpu = device is not None and device.type == "cuda"
        if not from_gpu and not to_gpu:
            options.pop("pin_memory", None)
            return arguments[0].clone() if operation is aten._pin_memory.default else operation(*arguments, **options)
        if operation.overloadpacket in (aten.to, aten.item):  # which arrive whole in inference mode
            with self:
                return operation.decompose(*arguments, **options)
        if operation is aten._local_scalar_dense.default:
            self.waits.append("item")
            return torch.zeros((), dtype=arguments[0].dtype).item()
        if operation is aten._to_copy.default and device is not None and from_gpu != to_gpu:
            if not options.get("non_blocking"):
                self.waits.append("upload" if to_gpu else "download")
            if from_gpu:
                return self.read_back(arguments[0].shape, dtype=options.get("dtype") or arguments[0].dtype)
            self.uploaded_bytes += arguments[0].nbytes
        elif any(not isinstance(one, FakeTensor) and one.ndim for one in tensors):
            self.waits.append(f"{operation} with a CPU tensor")  # allowed only for indices and copies
        found = {one.dtype for one in tensors if one.is_floating_point() and one.ndim}
        self.types.setdefault(operation.overloadpacket.__name__, set()).update(found)
        if len(found) > 1 and operation.overloadpacket.__name__ in PRODUCTS:  # which fake tensors alone let pass
            raise RuntimeError(f"{operation} was given {found}")
        with self.fake:
            return operation(*arguments, **options)


class _Shortcuts(TorchFunctionMode):
    """What torch does on a GPU without passing through `FakeGpu`, such as copying a list there, spelt out."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        on_gpu = bool(arguments) and isinstance(arguments[0], FakeTensor)
        if function is torch.tensor and torch.device(options.get("device") or "cpu").type == "cuda":
            return function(*arguments, **options | {"device": "cpu"}).to(CUDA)
        if on_gpu and function is torch.Tensor.new_tensor:
            return torch.tensor(arguments[1], dtype=arguments[0].dtype).to(CUDA)
        if on_gpu and function is torch.Tensor.tolist:
            return arguments[0].cpu().tolist()
        if on_gpu and function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            index = tuple(torch.tensor(one).to(CUDA) if isinstance(one, list | tuple) else one for one in index)
            return function(arguments[0], index, *arguments[2:])
        if on_gpu and function is torch.Tensor.backward:
            for weight in _leaves(arguments[0]):
                weight.grad = torch.empty_like(weight)
            return None
        if on_gpu and function is torch.lstm:
            # cuDNN needs a real device. Under any autocast it takes fp16, and otherwise the weights' own type.
            autocast, types = torch.is_autocast_enabled("cuda"), {arguments[0].dtype, arguments[2][0].dtype}
            self.gpu.types.setdefault("cudnn_lstm", set()).update({torch.float16} if autocast else types)
            with torch.backends.cudnn.flags(enabled=False):
                return function(*arguments, **options)
        if function is torch.Tensor.pin_memory:
            return arguments[0].clone()
        return function(*arguments, **options)


def _leaves(loss):
    nodes, seen = [loss.grad_fn], set()
    while nodes:
        if (node := nodes.pop()) and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return [node.variable for node in seen if hasattr(node, "variable")]


@contextmanager
def fake_cuda(free_bytes=80e9):
    if torch.cuda.is_available() or not torch.version.cuda:
        pytest.skip("needs a CUDA build of torch and no GPU; with one, the tests marked gpu take over")
    gpu = FakeGpu()
    event = SimpleNamespace(synchronize=lambda: gpu.waits.append("event"))
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "device_count": 1,
        "is_bf16_supported": True,
        "get_device_name": "Fake",
        "get_device_capability": (9, 0),
        "mem_get_info": (free_bytes, free_bytes),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "is_current_stream_capturing": False,
        "current_stream": SimpleNamespace(record_event=lambda _: event),
        "Event": event,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(patch.object(torch.nn.RNNBase, "flatten_parameters"))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(patch.object(rehearsal, "rehearse"))
        torch._C._ensureCUDADeviceGuardSet()
        stack.enter_context(patch("torch._subclasses.fake_tensor.init_gpu_context"))
        with _Shortcuts(gpu), gpu:
            yield gpu
