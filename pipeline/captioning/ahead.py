"""Extraction in a thread of its own, so that it goes on while the clips before are searched."""

import sys
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from contextvars import copy_context
from queue import Full, Queue
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Generator[T | None, None, None], most: int) -> Generator[T, None, None]:
    """The items, made up to `most` ahead. A None stands for no item yet, and is a chance to stop."""
    made: Queue[T | BaseException] = Queue(most)
    stopped = threading.Event()

    def put(item: T | BaseException) -> None:
        while not stopped.is_set():
            with suppress(Full):
                return made.put(item, timeout=0.1)
        return None

    def make() -> None:
        try:
            with closing(items):
                while not stopped.is_set():
                    if (item := next(items)) is not None:
                        put(item)
        except BaseException as end:
            put(end)

    maker = threading.Thread(target=copy_context().run, args=[make], name="extraction", daemon=True)
    maker.start()
    try:
        while not isinstance(item := made.get(), BaseException):
            yield item
        if not isinstance(item, StopIteration):
            raise item
    finally:
        stopped.set()
        if not sys.is_finalizing():  # when the thread is frozen, and would be waited for in vain
            maker.join()
