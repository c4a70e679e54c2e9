"""The threads that resize frames and run the networks, so that the main thread only deals out work.

On a GPU there are two, and one queues its batch while the other waits for its result. On a CPU they divide torch's
threads among them: side by side, batches lose less to each other and to the decoders than one batch on all the cores.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

GPU_THREADS = 2
MOST_CPU_THREADS = 4
_setting_threads = threading.Lock()


def inference_thread_count(device: torch.device, side_by_side: bool) -> int:
    """How many batches to run at once. On a CPU it is a number that divides torch's threads evenly."""
    if device.type == "cuda":
        return GPU_THREADS
    threads = torch.get_num_threads() if device.type == "cpu" and side_by_side else 1
    return max(count for count in range(1, MOST_CPU_THREADS + 1) if threads % count == 0)


@contextmanager
def inference_threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool of so many threads. Work starts in the order given, so any of it may wait for earlier work."""
    pool = ThreadPoolExecutor(count, "inference", _take_threads, (torch.get_num_threads(), count))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _take_threads(total: int, count: int) -> None:
    """Give the calling thread, one of `count`, its share of torch's `total` threads.

    torch's number is each thread's own, but setting it also sets that of threads yet to start. That is put back.
    """
    share = max(1, total // count)
    with _setting_threads:
        if torch.get_num_threads() != share:
            torch.set_num_threads(share)
            restore = threading.Thread(target=torch.set_num_threads, args=[total])
            restore.start()
            restore.join()
