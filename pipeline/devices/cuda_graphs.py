"""Capturing work as a CUDA graph, in such a way that a capture which fails leaves the GPU fit for other work."""

import gc
from collections.abc import Callable

import torch

Replay = Callable[[], None]
"""Launches the captured kernels again. They read and write the same addresses each time."""
Capture = Callable[[Callable[[], None]], Replay]


def graph_capture(device: torch.device) -> Capture | None:
    """A function that captures work on `device`; None if that is no CUDA device."""
    return _SharedPool(device).capture if device.type == "cuda" else None


class _SharedPool:
    """Graphs that share their working memory, so no tensor that one of them makes may outlive its replay."""

    def __init__(self, device: torch.device) -> None:
        gc.collect()  # an earlier training's graph, if it were freed during a capture, would break it
        self._device = device
        self._memory = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)

    def capture(self, work: Callable[[], None]) -> Replay:
        """Record the kernels that `work` launches, and give a function that launches them again.

        `work` also runs once as it is. The random state is put back, so a resumed run draws the same numbers.
        """
        graph = torch.cuda.CUDAGraph()
        caller = torch.cuda.current_stream(self._device)
        generator = torch.cuda.default_generators[self._stream.device.index]
        random_state = generator.clone_state()
        self._stream.wait_stream(caller)
        try:
            with torch.cuda.stream(self._stream):  # which also restores the caller's stream, where `graph` may not
                work()  # libraries set themselves up at a first call, which no graph may hold
                # Other threads go on reading features into pinned memory meanwhile.
                with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                    work()
        except BaseException:
            generator.graphsafe_set_state(random_state)  # its own state may be stuck in the capture
            raise
        finally:
            caller.wait_stream(self._stream)
        generator.set_state(random_state.get_state())
        return graph.replay
