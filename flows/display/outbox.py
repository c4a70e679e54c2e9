"""What is sent to a server's UI goes through one thread of its own, so that no server ever holds up work."""

import threading
import time
from collections.abc import Callable, Hashable
from contextvars import Context, copy_context

from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from reelcap.pipeline.log import log

PATIENCE_SECONDS = 15.0
"""A server that takes longer than this over one request counts as lost."""
PREFECT_IS_LOST = "The Prefect server does not answer. The run goes on and writes its outputs; the UI may miss it."


class Outbox:
    """Requests that wait to be sent to the server. One that fails or hangs costs one warning, and nothing more."""

    def __init__(self, warning: str = PREFECT_IS_LOST) -> None:
        self._warning = warning
        self._waiting: dict[Hashable, tuple[Context, Callable[[], object]]] = {}
        self._lock = threading.Lock()
        self._sender: threading.Thread | None = None
        self._sending_since = 0.0
        self.warned = False
        self.lost = False
        """Whether the last flow ended without its server."""

    def post(self, send: Callable[[], object], topic: Hashable = None) -> None:
        """Have `send` called in the background, in its turn. It replaces any that still waits on the same `topic`."""
        with self._lock:
            self._waiting[topic or object()] = copy_context(), send
            if self._sender is None:
                self._sending_since = time.monotonic()
                self._sender = threading.Thread(target=self._send, daemon=True)
                self._sender.start()
            stuck = time.monotonic() - self._sending_since > PATIENCE_SECONDS
        if stuck:
            self.warn()

    def wait(self, seconds: float) -> None:
        """Wait until all that was posted has been sent, but at most this long."""
        if sender := self._sender:
            sender.join(seconds)

    def drain(self) -> None:
        """Wait until all that was posted has been sent, however much it is. Give up if the server counts as lost."""
        while sender := self._sender:
            if time.monotonic() - self._sending_since > PATIENCE_SECONDS:
                self.drop_waiting()
                self.warn()
                return
            sender.join(0.1)

    def drop_waiting(self) -> None:
        """Forget the requests that have not been begun."""
        with self._lock:
            self._waiting.clear()

    def warn(self, cause: str = "") -> None:
        """Say that the server does not answer, unless that has been said in this run."""
        with self._lock:
            if self.warned:
                return
            self.warned = True
        log.warning(f"{self._warning} {cause}".rstrip())

    def _send(self) -> None:
        """Send requests, oldest first, until none is left. This is the background thread."""
        while True:
            with self._lock:
                if not self._waiting:
                    self._sender = None
                    return
                context, send = self._waiting.pop(next(iter(self._waiting)))
                self._sending_since = time.monotonic()
            context.run(self._try, send)

    def _try(self, send: Callable[[], object]) -> None:
        """Make one attempt at a request, and only warn if it fails."""
        try:
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
                send()
        except Exception:  # hours of training are worth more than a progress bar
            self.warn()


outbox = Outbox()
