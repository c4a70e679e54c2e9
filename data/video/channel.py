"""How messages travel from a decoding process: pickled through a socket, with their arrays in shared memory."""

import io
import mmap
import os
import pickle
import socket
import tempfile
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from reelcap.data.video.messages import PIECE_BYTES

Keep = Callable[[np.ndarray], Any]
"""Copies an array out of the shared memory, which the next piece will overwrite."""
Layout = tuple[tuple[int, ...], str]
"""An array's shape and type, which are pickled in its place."""
_TAKEN = b"."


def shared_file() -> BinaryIO:
    """A new file to hold the shared memory.

    It has no name, so a kill leaves nothing behind, and a container's small /dev/shm plays no part.
    """
    file = os.fdopen(os.memfd_create("frames"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(PIECE_BYTES)
    return file


class SharedMemory(mmap.mmap):
    """The memory that both ends map. It is the `base` of every array that `Keep` is given."""

    unpin: Callable[[], object] | None = None
    """Set by whoever has locked its pages for a GPU, and called before it goes."""


class Channel:
    """One end of the connection to a decoder. The decoder gathers its next piece while the other copies the last."""

    def __init__(self, connection: socket.socket, shared_fd: int) -> None:
        self.socket = connection
        self._incoming = connection.makefile("rb")
        self._shared = SharedMemory(shared_fd, PIECE_BYTES)
        self._lent = False

    def send(self, message: object) -> None:
        """Send a message, which may hold at most one array."""
        pickled = io.BytesIO()
        _Pickler(pickled, self._lend).dump(message)
        self.socket.sendall(pickled.getbuffer())

    def receive(self, keep: Keep = np.copy) -> Any:
        """Wait for the next message. Its array, if it has one, is replaced with what `keep` makes of it."""

        def take(layout: Layout) -> Any:
            kept = keep(np.ndarray(*layout, self._shared))
            self.socket.sendall(_TAKEN)
            return kept

        self._await_taken()
        return _Unpickler(self._incoming, take).load()

    def close(self) -> None:
        unpin = self._shared.unpin
        self._shared.unpin = None
        if unpin:
            unpin()
        self._incoming.close()
        self.socket.close()

    def _lend(self, value: object) -> Layout | None:
        """Copy an array into the shared memory, and give its layout. Anything else, or too large, gives None."""
        if not isinstance(value, np.ndarray) or value.nbytes > PIECE_BYTES:
            return None
        self._await_taken()
        np.copyto(np.ndarray(value.shape, value.dtype, self._shared), value)
        self._lent = True
        return value.shape, value.dtype.str

    def _await_taken(self) -> None:
        """Wait until the other end has copied the last array that was lent to it."""
        if self._lent and self._incoming.read(1) != _TAKEN:
            raise EOFError
        self._lent = False


class _Pickler(pickle.Pickler):
    def __init__(self, file: BinaryIO, lend: Callable[[object], Layout | None]) -> None:
        super().__init__(file, protocol=5)
        self._lend = lend

    def persistent_id(self, value: object) -> Layout | None:
        return self._lend(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, take: Callable[[Layout], Any]) -> None:
        super().__init__(file)
        self._take = take

    def persistent_load(self, layout: Layout) -> Any:
        return self._take(layout)
