"""A GPU made of torch's fake tensors, which have a device, a shape and a type but no values.

Mixing devices or types raises as it would on a real one. CPU tensors stay real. Whatever would make the host wait is
recorded, and what is read back comes from `FakeGpu.read_back`. What needs a real device has a stand-in: the
autograd engine, cuDNN's LSTM, and the choice of an attention kernel.
"""

import warnings
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from reelcap.pipeline.devices import rehearsal
from tests.support.fake_autograd import backward, gradients_of

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
PRODUCTS = {"mm", "addmm", "bmm", "matmul", "linear", "convolution", "conv2d", "conv3d", "_thnn_fused_lstm_cell"}
OF_ONE_TYPE = {*PRODUCTS, "layer_norm", "native_layer_norm", "_scaled_dot_product_efficient_attention"}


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
        if len(found) > 1 and operation.overloadpacket.__name__ in OF_ONE_TYPE:  # which fake tensors alone let pass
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
            return backward(arguments[0])
        if function is torch.autograd.grad:
            (loss,), weights = arguments
            return gradients_of(loss, weights)
        if on_gpu and function is torch.lstm:
            # Under any autocast cuDNN takes fp16, and otherwise the weights' own type.
            sequence, state, weights = arguments[:3]
            types = {torch.float16} if torch.is_autocast_enabled("cuda") else {sequence.dtype, weights[0].dtype}
            self.gpu.types.setdefault("cudnn_lstm", set()).update(types)
            return _BidirectionalLstm.apply(sequence, *weights), *state
        if on_gpu and function is scaled_dot_product_attention:
            return _efficient_attention(*arguments, **options)
        if function is torch.Tensor.pin_memory:
            return arguments[0].clone()
        return function(*arguments, **options)


class _BidirectionalLstm(torch.autograd.Function):
    """One operator each way, as cuDNN's is."""

    @staticmethod
    def forward(context, sequence, *weights):
        context.inputs = [sequence, *weights]
        return sequence.new_zeros(*sequence.shape[:2], 2 * weights[1].shape[1])

    @staticmethod
    def backward(context, _):
        return tuple(torch._foreach_neg(context.inputs))


def _efficient_attention(queries, keys, values, attn_mask=None, is_causal=False, enable_gqa=False, **_):
    """The kernel that takes a mask, with what torch does before it."""
    mask = attn_mask
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else queries.dtype
    queries, keys, values = (part.to(dtype) for part in (queries, keys, values))
    if enable_gqa:
        keys, values = (part.repeat_interleave(queries.shape[1] // part.shape[1], dim=1) for part in (keys, values))
    if mask is not None:
        mask = torch.where(mask, 0, queries.new_full((), -torch.inf)).expand(*queries.shape[:-1], keys.shape[-2])
    return aten._scaled_dot_product_efficient_attention(queries, keys, values, mask, True, is_causal=is_causal)[0]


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
        "get_rng_state": torch.get_rng_state(),
        "set_rng_state": None,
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
