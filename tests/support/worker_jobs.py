"""Work for worker processes, which import it by name."""

import os
import signal

from data.errors import InputError
from pipeline.log import log


def where(watcher=lambda: None):
    watcher()
    return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")


def die_unless(path):
    if not path.exists():
        path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def refuse():
    raise InputError("clip.mp4: no good")


def warn():
    log.warning("100% of something")
