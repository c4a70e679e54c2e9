"""Work for worker processes, which import it by name."""

import os
import signal
import threading
import time

from reelcap.data.errors import InputError
from reelcap.pipeline.log import log


def where(watcher=lambda: None):
    watcher()
    return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")


def die_unless(path):
    if not path.exists():
        path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def work_until_stopped(saved, watcher):
    try:
        watcher()
        time.sleep(600)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)  # as a scheduler's may follow the parent's
        saved.touch()


def refuse():
    raise InputError("clip.mp4: no good")


def warn():
    log.warning("100% of something")


class LayerError(Exception):
    """It pickles, and then cannot be unpickled."""

    def __init__(self, layer, fault):
        super().__init__(f"layer {layer}: {fault}")


def raise_with_two_arguments():
    raise LayerError(3, "no good")


def raise_with_a_lock():
    raise ValueError("layer 3", threading.Lock())
