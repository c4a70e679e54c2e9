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
    seconds: float,
    on_answers: Callable[[int], None],
) -> list[str]:
    # The JVM's own warnings would otherwise land among the answers.
    command = ["java", "-XX:-UsePerfData", "-XX:+DisplayVMOutputToStderr", *_FIXED_LOCALE, *arguments]
    answers: list[str] = []
    with TemporaryFile() as asked, TemporaryFile() as errors:
        asked.writelines(f"{line}\n".encode(errors="replace") for line in lines)
        asked.seek(0)
        try:
            java = subprocess.Popen(
                command, stdin=asked, stdout=subprocess.PIPE, stderr=errors, cwd=folder, preexec_fn=die_with_parent
            )
        except OSError as error:
            raise JavaError(f"java did not start: {error.strerror}") from None
        deadline, timer = time.monotonic() + seconds, threading.Timer(seconds, java.kill)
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
            raise JavaError(f"no answer in {seconds:.0f} s")
        if java.returncode:
            errors.seek(0)
            said = errors.read().decode(errors="replace").splitlines()
            causes = [line for line in said if not line.startswith(("\t", "Picked up"))]
            raise JavaError(f"exit status {java.returncode}" + (f": {causes[0]:.200}" if causes else ""))
    return answers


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
