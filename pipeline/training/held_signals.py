"""Holding back Ctrl-C and SIGTERM until training can save a checkpoint. In mid-update its state is of no use."""

import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any, Self, TypeVar

T = TypeVar("T")


class _Interrupted(BaseException):
    """Unwinds work that a signal need not wait for."""


@dataclass
class StandingHandler:
    """A signal's handler that stays installed while the signal is held back. Only its `action` is replaced."""

    action: Callable[[int, FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.action(number, frame)


class HeldSignals:
    """During a `with` block, Ctrl-C and SIGTERM wait for `deliver`, which calls `save` before they take effect.

    A second Ctrl-C does not wait. A second SIGTERM does, since a scheduler and a parent process may each send one.
    Only the main thread gets signals, so in any other this holds nothing.
    """

    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self._usual_handlers: dict[int, Any] = {}
        self._held: int | None = None
        self._is_interruptible = False

    def __enter__(self) -> Self:
        self._hold()
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def deliver(self) -> None:
        """If a signal has come, save, and then give it to its usual handler."""
        if self._held:
            self._save()
            self._release()
            self._hold()  # a program's own handler may let the work go on

    def interruptibly(self, work: Callable[[], T]) -> T:
        """Do work that changes nothing that is saved. A signal abandons it, and it starts again if the program goes on.

        The handler does not save by itself, since the code that it interrupts may hold a lock which saving needs.
        """
        while True:
            self.deliver()
            with suppress(_Interrupted):
                try:
                    self._is_interruptible = True
                    return work()
                finally:
                    self._is_interruptible = False

    def _hold(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._usual_handlers[number] = _replace_handler(number, self._receive)

    def _release(self) -> None:
        """Put the usual handlers back, and give them the signal that was held."""
        while self._usual_handlers:
            _replace_handler(*self._usual_handlers.popitem())
        held = self._held
        self._held = None
        if held:
            signal.raise_signal(held)

    def _receive(self, number: int, _: FrameType | None) -> None:
        if not self._held:
            self._held = number
            if self._is_interruptible:
                self._is_interruptible = False
                raise _Interrupted
        elif number == self._held == signal.SIGINT:
            self._release()


def _replace_handler(number: int, handler: Any) -> Any:
    """Have `handler` take this signal, and give the one that took it before."""
    installed = signal.getsignal(number)
    if not isinstance(installed, StandingHandler):
        return signal.signal(number, handler)
    before = installed.action
    installed.action = handler
    return before
