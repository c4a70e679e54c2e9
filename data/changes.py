"""Noticing that a file changed between being hashed and being read, so that nothing is kept under the wrong digest."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reelcap.data.digests import Hashed, State, hash_file, state_of
from reelcap.data.errors import InputError

CHANGED = "changed while it was being read. Run again when it is whole"
GLANCE_SECONDS = 0.005


class Watch:
    """Notices changes to some files and to the links on their paths. Make it before hashing them, and ask it after."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._states = {path: state_of(path) for path in paths}
        places = {place for path in self._states for place in (path.absolute(), *path.absolute().parents)}
        self._links = {place: _link_state(place) for place in places if place.is_symlink()}

    def require_unchanged(self) -> None:
        """Raise if a file or link has changed. One that was changed back has a new change time, and counts too."""
        for path, state in self._states.items():
            if state_of(path) != state:
                raise InputError(f"{path}: {CHANGED}.")
        for link, link_state in self._links.items():
            if _link_state(link) != link_state:
                raise InputError(f"{link}: {CHANGED}.")


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Raise at the end of the block if any of these files changed during it."""
    watch = Watch(paths)
    yield
    watch.require_unchanged()


def _link_state(link: Path) -> tuple[str, int] | None:
    """Where a link leads and when it last changed, or None if it is no longer a link."""
    with suppress(OSError):
        return str(link.readlink()), os.lstat(link).st_ctime_ns
    return None


class HashedFile:
    """A file that was hashed earlier, perhaps by another process, and is now opened by its path several times."""

    def __init__(self, path: Path, hashed: Hashed, tick: Callable[[], None]) -> None:
        self._path = path
        self._next_glance = 0.0
        self._state: State = hashed.state
        if not hashed.state or state_of(path) != hashed.state:  # it may only have been touched, or put back
            rehashed = hash_file(path, tick)
            self._state = rehashed.state if rehashed and rehashed.digest == hashed.digest else ()

    def is_intact(self) -> bool:
        """Whether the file has had the hashed content at every check so far. Once false, it stays so."""
        if state_of(self._path) != self._state:
            self._state = ()
        return bool(self._state)

    def glance(self) -> None:
        """Check the file if `GLANCE_SECONDS` have passed since the last glance, and remember any change.

        It is cheap enough for every packet, and catches a link or a folder that is swapped and later swapped back.
        """
        if (now := time.monotonic()) >= self._next_glance:
            self._next_glance = now + GLANCE_SECONDS
            self.is_intact()
