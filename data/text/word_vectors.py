"""Read a vocabulary's vectors from word2vec (binary or text) and GloVe files of any size, compressed or not."""

import gzip
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

import numpy as np

from reelcap.data.errors import InputError

_BLOCK_BYTES = 1 << 20  # also more than any one entry
_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"


def read_vectors(path: Path, words: Iterable[str]) -> dict[str, np.ndarray]:
    """The float32 vector of each of `words` that the file has.

    Captions are in lower case and GoogleNews is not, so `paris` takes the first `Paris` if there is no `paris`.
    """
    wanted = set(words)
    exact: dict[str, np.ndarray] = {}
    other_case: dict[str, np.ndarray] = {}
    try:
        with ExitStack() as stack:
            entries, width, binary = _entries(_open(path, stack))
            for spelling, numbers in entries:
                word = spelling.decode(errors="replace")  # word2vec's own tool cuts long words mid-character
                if word in wanted:
                    if word not in exact:
                        exact[word] = _vector(word, numbers, width, binary)
                elif (lower := word.lower()) in wanted and lower not in other_case:
                    other_case[lower] = _vector(word, numbers, width, binary)
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: cannot be read as word vectors ({error}). Give a whole word2vec (binary or text) or GloVe "
            "file; fastText's .bin and gensim's .model are other formats."
        ) from None
    return other_case | exact


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    """Open a file of vectors, through gzip or zip if its first bytes say so. `stack` closes it."""
    file = stack.enter_context(path.open("rb"))
    magic = file.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], stack.enter_context(gzip.open(file)))
    if magic.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        # GloVe's archives hold one file a width. The largest is the widest: 300 in glove.6B.zip.
        return stack.enter_context(archive.open(max(archive.infolist(), key=lambda member: member.file_size)))
    return file


def _entries(file: IO[bytes]) -> tuple[Iterator[tuple[bytes, bytes]], int, bool]:
    """Each word with its numbers still unparsed, how many numbers that should be, and whether they are binary."""
    first = file.readline(_BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf")
    if header := re.fullmatch(rb"\s*(\d+)\s+(\d+)\s*", first):
        count, width = map(int, header.groups())
        first = file.readline(_BLOCK_BYTES)
        if _text_width(first) != width:
            return _binary_entries(file, first, count, width), width, True
    else:
        count = 0  # GloVe's files do not say
        width = _text_width(first)
    if not width:
        raise ValueError("its first line is neither two counts nor a word and its numbers")
    return _text_entries(itertools.chain([first], file), count, width), width, False


def _text_width(line: bytes) -> int:
    """How many numbers follow the word on a line, or 0 if anything else does."""
    numbers = line.split()[1:]
    return len(numbers) if all(re.fullmatch(_NUMBER, number) for number in numbers) else 0


def _text_entries(lines: Iterable[bytes], count: int, width: int) -> Iterator[tuple[bytes, bytes]]:
    """Each line's word and its numbers, unparsed. A file of fewer than `count` words is refused."""
    seen = 0
    for line in filter(None, map(bytes.strip, lines)):
        seen += 1
        word, *rest = line.split(None, 1)
        numbers = b"".join(rest)
        if numbers.count(b" ") >= width and len(fields := line.rsplit(None, width)) > width:
            word = fields[0]  # glove.840B has words with spaces in them
            numbers = b" ".join(fields[1:])
        yield word, numbers
    if seen < count:
        raise ValueError(f"it ends after {seen:,} of its {count:,} words")


def _binary_entries(file: IO[bytes], block: bytes, count: int, width: int) -> Iterator[tuple[bytes, bytes]]:
    """Each word of a binary file and its numbers, unparsed. `block` is what has been read of them already.

    An entry is a word, a space, then float32s, which may hold any byte, so the file cannot be read by lines.
    """
    vector_bytes = 4 * width
    start = 0
    for seen in range(count):
        space = block.find(b" ", start)
        if space < 0 or space + 1 + vector_bytes > len(block):
            block = block[start:] + file.read(_BLOCK_BYTES)
            start = 0
            space = block.find(b" ")
            if space < 0 or space + 1 + vector_bytes > len(block):
                raise ValueError(f"it ends after {seen:,} of its {count:,} words")
        end = space + 1 + vector_bytes
        yield block[start:space].lstrip(b"\n"), block[space + 1 : end]
        start = end


def _vector(word: str, numbers: bytes, width: int, binary: bool) -> np.ndarray:
    vector = np.array(np.frombuffer(numbers, "<f4") if binary else numbers.split(), dtype=np.float32)
    if len(vector) != width or not np.isfinite(vector).all():
        raise ValueError(f"{word!r} does not have {width} finite numbers")
    return vector
