"""What follows a video's name in that of its subtitles, as in NAME.en.sdh.srt, and the choice of one language."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from data.errors import InputError
from data.ids import some
from data.text.language import ENGLISH, is_english

_MARKS = ("default", "sdh", "cc", "hi", "reelcap", "forced")
"""In order of preference. After a language, `hi` is for the hard of hearing, and not Hindi."""
_CODE = re.compile(r"([A-Za-z]{2,3})(?:[-_][A-Za-z0-9]{2,12}){0,3}")


class Sidecar(NamedTuple):
    path: Path
    video: str
    language: str = ""
    marks: tuple[int, ...] = ()
    """Their places among the `_MARKS`."""


def sidecar_of(path: Path, name: str, is_video: Callable[[str], bool]) -> Sidecar:
    """`name` is the file's without its extension. Its last parts are taken off until a video's is left."""
    parts, language, marks = name.split("."), "", list[int]()
    while path.suffix.lower() != ".txt" and len(parts) > 1 and not is_video(".".join(parts)):
        last, follows_language = parts[-1].lower(), len(parts) > 2 and language_code(parts[-2])
        if last in _MARKS and (last != "hi" or follows_language):
            marks.append(_MARKS.index(last))
        elif not language and (code := language_code(last)):
            language = code
        else:
            break
        parts.pop()
    return Sidecar(path, ".".join(parts), language, tuple(marks))


def language_code(tag: str) -> str:
    """`en` for en, eng, en_US and en-orig; empty for what names no language. Most three letters name a rare one."""
    import langcodes

    if not (match := _CODE.fullmatch(tag)) or not langcodes.tag_is_valid(match[1]):
        return ""
    code = langcodes.Language.get(match[1]).language or "und"
    return code if len(code) == 2 or code in ("und", "fil", "yue", "cmn") else ""


def in_one_language(sidecars: Sequence[Sidecar], asked: str) -> tuple[list[Sidecar], list[str]]:
    """Those in the language that is `asked` for, or else in the commonest, with those that name none; and a note."""
    videos = Counter(language for _, language in {(one.video, one.language) for one in sidecars if one.language})
    found = sorted(videos, key=lambda language: (-videos[language], language != ENGLISH, language))
    wanted = ENGLISH if is_english(asked) else language_code(asked) or asked or next(iter(found), "")
    if not (kept := [one for one in sidecars if one.language in ("", wanted)]) and sidecars:
        raise InputError(f"data.language is {asked!r}, and the subtitles are in {some(found, 20)}. Name one of those.")
    if not (others := [language for language in found if language != wanted]):
        return kept, []
    taken = f"Only the subtitles in {wanted} are read, and not those in {some(others, 20)}."
    return kept, [taken + f" To choose another language, add --set data.language={others[0]}." * (not asked)]
