import gzip
import struct
import zipfile

import numpy as np
import pytest

from reelcap.data.errors import InputError
from reelcap.data.text.word_vectors import read_vectors

AWKWARD = struct.unpack("<f", b"\n \n?")[0]  # its bytes are line feeds and a space
ENTRIES = [("Man", [9, 9]), ("man", [AWKWARD, -2]), ("man", [8, 8]), ("Paris", [3, 4]), ("café", [5, 0.5])]
GLOVE = "".join(f"{word} {first!r} {second}\n" for word, (first, second) in ENTRIES).encode()


def binary(entries, after_each=b""):
    body = b"".join(f"{word} ".encode() + struct.pack("<2f", *vector) + after_each for word, vector in entries)
    return f"{len(entries)} 2\n".encode() + body


FILES = {
    "glove": GLOVE,
    "glove with spaces in words": GLOVE + ". . . 1 1\ncafé au lait 1 1\n.\u00a0. 1 1\n".encode(),
    "word2vec text": b"5 2\r\n" + GLOVE.replace(b"\n", b" \r\n"),
    "binary": binary(ENTRIES),
    "binary with line feeds": binary(ENTRIES, b"\n"),
    "binary of several blocks": binary([(f"word{n}", [1, 1]) for n in range(130_000)] + ENTRIES),
    "gzip": gzip.compress(binary(ENTRIES)),
}


def assert_holds_the_entries(path):
    vectors = read_vectors(path, ["man", "paris", "café", "absent"])
    expected = {"man": [AWKWARD, -2], "paris": [3, 4], "café": [5, 0.5]}
    assert {word: vector.tolist() for word, vector in vectors.items()} == expected
    assert vectors["man"].dtype == np.float32


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_vectors(tmp_path, form):
    (tmp_path / "vectors").write_bytes(FILES[form])
    assert_holds_the_entries(tmp_path / "vectors")


def test_a_zip_gives_its_widest_vectors(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("glove.1d.txt", "man 1\n")
        archive.writestr("glove.2d.txt", GLOVE)
    assert_holds_the_entries(tmp_path / "glove.zip")


BROKEN = {
    "ends after 4 of its 5 words": binary(ENTRIES)[:-3],
    "ends after 5 of its 6 words": b"6 2\n" + GLOVE,
    "ended before": gzip.compress(GLOVE)[:-12],
    "first line": b"<html>Not found</html>",
    "'man' does not have 2 finite numbers": b"the 1 2\nman 1\n",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, cause):
    (tmp_path / "vectors").write_bytes(BROKEN[cause])
    with pytest.raises(InputError, match=cause):
        read_vectors(tmp_path / "vectors", ["man"])


@pytest.mark.parametrize(
    ("name", "word", "width", "first"),
    [
        ("glove.6B.50d-relativized.txt", "the", 50, 0.418),
        ("glove.6B.300d.sample.txt.gz", "the", 300, 0.04656),
        ("word2vec_300d.txt", "one", 300, -0.016713),
        ("euclidean_vectors.bin", "the", 10, 0.421453),
    ],
)
def test_published_files_are_read(shared, name, word, width, first):
    vector = read_vectors(shared / "word-vectors" / name, [word])[word]
    assert (len(vector), vector[0]) == (width, pytest.approx(first, abs=1e-6))
