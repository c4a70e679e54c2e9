"""A plug-in with which training waits for a signal in the sixth update of its process, however fast the machine is."""

import os
import signal
from itertools import count

from torch.optim.optimizer import register_optimizer_step_post_hook

import reelcap
from reelcap.pipeline.log import log

UNUSED = reelcap.BackendSpec(name="unused", build=print)  # a plug-in must define a part
updates = count(1)


def wait_for_a_signal(optimiser, *_):
    if next(updates) == 6:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        first_weight = next(iter(optimiser.state.values()))
        log.info(f"Waiting in update {first_weight['step']:.0f}.")
        os.read(reader, 1)


register_optimizer_step_post_hook(wait_for_a_signal)
