"""A template as one page that opens offline, with its pictures, style and script inside."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from reelcap.pipeline.runs.report.private_paths import without_absolute_paths

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, cards: Path = _TEMPLATES / "gallery.js", /, **values: object) -> str:
    """The page that a template makes of `values`.

    `cards` is the script that draws its clips. Templates are looked for beside it, and then among the report's.
    """
    environment = Environment(
        loader=FileSystemLoader([cards.parent, _TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters["duration"] = _duration
    scripts = [_TEMPLATES / "search.js", _TEMPLATES / "paging.js", cards]
    script = "\n".join(path.read_text(encoding="utf-8") for path in scripts)
    digest = in_base64(hashlib.sha256(script.encode()).digest())
    page = environment.get_template(template).render(**values, script=script, script_digest=digest)
    # A file name that is not valid UTF-8 reaches here with surrogates in it, which no encoding can write.
    return page.encode(errors="replace").decode()


def in_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _shown(value: object) -> object:
    """A value as a page shows it: a text without absolute paths. The script and the clips are left as they are."""
    return without_absolute_paths(value) if type(value) is str else value


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds) % 60} s"
