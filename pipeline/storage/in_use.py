"""Which folders of the cache running flows use. Each holds a shared kernel lock, which ends with its process."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from reelcap.pipeline.storage.folders import IN_USE

_held: ContextVar[ExitStack | None] = ContextVar("held", default=None)


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keep a stage's or a stream's folder from being pruned during the block. It need not exist yet."""
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written to cannot be pruned either
            lock = stack.enter_context(_lock_file(folder))
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield


@contextmanager
def holding() -> Iterator[None]:
    """Whatever is given to `hold` during the block stays in use until its end."""
    with ExitStack() as stack:
        token = _held.set(stack)
        stack.callback(_held.reset, token)
        yield


def hold(folder: Path) -> None:
    """Keep a folder in use until the end of the `holding` block around this call, if there is one."""
    if stack := _held.get():
        stack.enter_context(in_use(folder))


@contextmanager
def unless_in_use(folder: Path) -> Iterator[bool]:
    """Whether no flow uses `folder`. If none does, none begins to until the block ends."""
    with _lock_file(folder) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


def _lock_file(folder: Path) -> IO[str]:
    """Open the empty file whose lock stands for a stage's or a stream's folder."""
    locks = folder.parents[1] / IN_USE
    locks.mkdir(parents=True, exist_ok=True)
    return (locks / folder.name).open("a+")
