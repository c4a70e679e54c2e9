"""Decoding with nobody to hand the frames to."""

import time

from reelcap.data.processes import keep_freed_memory
from reelcap.data.video.decode import decode
from reelcap.data.video.messages import Done


def decode_alone(request):
    """The seconds of CPU time that it takes this process."""
    keep_freed_memory()
    before = time.process_time()
    for message in decode(request):  # noqa: B007
        pass
    assert message == Done(), message
    return time.process_time() - before
