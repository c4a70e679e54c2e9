"""Run the Java programs that ship inside pycocoevalcap.

Its own wrappers write into their install folder, ignore exit codes, follow the user's locale and can wait for ever.
"""

import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from data.children import die_with_parent

HOW_TO_GET_JAVA = "install Java 8 or later (apt install default-jre-headless, or brew install openjdk)"
_FIXED_LOCALE = ("-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8")


class JavaError(Exception):
    """A Java program did not give its answer."""


def java_available() -> bool:
    """Whether `java` runs. Being on PATH is not enough: macOS has a stub there that only offers a download."""
    try:
        _run(["-version"], "", None, timeout_seconds=120)
    except JavaError:
        return False
    return True


def filter_lines(package: str, arguments: Sequence[str], lines: Sequence[str], timeout_seconds: float) -> list[str]:
    """Pipe `lines` through a program in the folder of pycocoevalcap's `package`, which answers each with one line."""
    spec = find_spec(f"pycocoevalcap.{package}")
    assert spec and spec.submodule_search_locations, "pycocoevalcap is a dependency"
    folder = Path(next(iter(spec.submodule_search_locations)))
    answers = _run(arguments, "".join(f"{line}\n" for line in lines), folder, timeout_seconds).split("\n")[:-1]
    if len(answers) != len(lines):
        raise JavaError(f"it answered {len(lines):,} lines with {len(answers):,}")
    return answers


def _run(arguments: Sequence[str], text: str, folder: Path | None, timeout_seconds: float) -> str:
    try:
        finished = subprocess.run(
            # The JVM's own warnings would otherwise land among the answers.
            ["java", "-XX:-UsePerfData", "-XX:+DisplayVMOutputToStderr", *_FIXED_LOCALE, *arguments],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=folder,
            timeout=timeout_seconds,
            preexec_fn=die_with_parent,
        )
    except OSError as error:
        raise JavaError(f"java did not start: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise JavaError(f"no answer in {timeout_seconds:.0f} s") from None
    if finished.returncode:
        causes = [line for line in finished.stderr.splitlines() if not line.startswith(("\t", "Picked up"))]
        raise JavaError(f"exit status {finished.returncode}" + (f": {causes[0]:.200}" if causes else ""))
    return finished.stdout
