"""Run the Java programs that ship inside pycocoevalcap.

Its own wrappers write into their install folder, ignore exit codes, follow the user's locale and can wait for ever.
"""

import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

from reelcap.data.processes import die_with_parent
from reelcap.pipeline.progress import Update, unshown

HOW_TO_GET_JAVA = "install Java 8 or later (apt install default-jre-headless, or brew install openjdk)"
_FIXED_LOCALE = ("-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8")


class JavaError(Exception):
    """A Java program did not give its answer."""


def java_available() -> bool:
    """Whether `java` runs. Being on PATH is not enough: macOS has a stub there that only offers a download."""
    try:
        _run(["-version"], [], None, 120, lambda answered: None)
    except JavaError:
        return False
    return True


def filter_lines(
    package: str, arguments: Sequence[str], lines: Sequence[str], timeout_seconds: float, update: Update = unshown
) -> list[str]:
    """Pipe `lines` through a program in the folder of pycocoevalcap's `package`, which answers each with one line."""
    spec = find_spec(f"pycocoevalcap.{package}")
    assert spec and spec.submodule_search_locations, "pycocoevalcap is a dependency"
    folder = Path(next(iter(spec.submodule_search_locations)))
    answers = _run(arguments, lines, folder, timeout_seconds, lambda answered: update(answered, len(lines), package))
    if len(answers) != len(lines):
        raise JavaError(f"it answered {len(lines):,} lines with {len(answers):,}")
    return answers


def _run(
    arguments: Sequence[str],
    lines: Iterable[str],
    folder: Path | None,
    timeout_seconds: float,
    on_answers: Callable[[int], None],
) -> list[str]:
    """Give `lines` to java, and return the lines that it prints. `on_answers` is told now and then how many."""
    # The JVM's own warnings would otherwise land among the answers.
    command = ["java", "-XX:-UsePerfData", "-XX:+DisplayVMOutputToStderr", *_FIXED_LOCALE, *arguments]
    answers: list[str] = []
    with TemporaryFile() as stdin, TemporaryFile() as stderr:
        stdin.writelines(f"{line}\n".encode(errors="replace") for line in lines)
        stdin.seek(0)
        try:
            java = subprocess.Popen(
                command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, cwd=folder, preexec_fn=die_with_parent
            )
        except OSError as error:
            raise JavaError(f"java did not start: {error.strerror}") from None
        deadline = time.monotonic() + timeout_seconds
        timer = threading.Timer(timeout_seconds, java.kill)
        timer.start()
        try:
            for answer in java.stdout or ():
                answers.append(answer.decode(errors="replace").rstrip("\r\n"))
                if len(answers) % 100 == 0:
                    on_answers(len(answers))
            java.wait()
        finally:
            timer.cancel()
            with java:
                java.kill()
        if java.returncode and time.monotonic() >= deadline:
            raise JavaError(f"no answer in {timeout_seconds:.0f} s")
        if java.returncode:
            stderr.seek(0)
            raise JavaError(_failure(java.returncode, stderr.read().decode(errors="replace")))
    return answers


def _failure(status: int, stderr: str) -> str:
    """The exit status, with the first line of errors that is neither a stack frame nor the JVM's greeting."""
    causes = [line for line in stderr.splitlines() if not line.startswith(("\t", "Picked up"))]
    return f"exit status {status}: {causes[0]:.200}" if causes else f"exit status {status}"


def ptb_tokenize(captions: Sequence[str], update: Update = unshown) -> list[str]:
    """Each caption's tokens, joined by spaces."""
    from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

    # It streams, so more heap would only fill with garbage.
    program = ("-Xmx256m", "-cp", STANFORD_CORENLP_3_4_1_JAR, "edu.stanford.nlp.process.PTBTokenizer")
    dropped = frozenset(PUNCTUATIONS)
    # The tokenizer starts a new line at CR or U+2028 too, which would give every later caption to the wrong video.
    lines = [" ".join(caption.split()) for caption in captions]
    # It would also read from an unfinished `<a href="` through later captions, as one token.
    lines = [re.sub("<(?=.*=)", "< ", line) if "<" in line else line for line in lines]
    timeout_seconds = 300 + len(lines) / 100
    answers = filter_lines("tokenizer", [*program, "-preserveLines", "-lowerCase"], lines, timeout_seconds, update)
    return [" ".join(token for token in line.rstrip().split(" ") if token not in dropped) for line in answers]
