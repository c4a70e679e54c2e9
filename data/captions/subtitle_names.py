"""What follows a video's name in that of its subtitles, as in NAME.en.sdh.srt, and the choice of one language."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from reelcap.data.errors import InputError
from reelcap.data.ids import some
from reelcap.data.text.language import ENGLISH

_MARKS = ("default", "sdh", "cc", "hi", "reelcap", "forced")
"""In order of preference. After a language, `hi` is for the hard of hearing, and not Hindi."""
_CODE = re.compile(r"([A-Za-z]{2,3})(?:[-_][\w-]+)?")
_COMMON = {
    "arabic": "ar",
    "chinese": "zh",
    "czech": "cs",
    "danish": "da",
    "dutch": "nl",
    "english": "en",
    "finnish": "fi",
    "french": "fr",
    "german": "de",
    "greek": "el",
    "hebrew": "he",
    "hindi": "hi",
    "hungarian": "hu",
    "italian": "it",
    "japanese": "ja",
    "korean": "ko",
    "norwegian": "no",
    "polish": "pl",
    "portuguese": "pt",
    "romanian": "ro",
    "russian": "ru",
    "spanish": "es",
    "swedish": "sv",
    "thai": "th",
    "turkish": "tr",
    "vietnamese": "vi",
}


class Sidecar(NamedTuple):
    path: Path
    video: str
    language: str = ""
    marks: tuple[int, ...] = ()
    """Their places among the `_MARKS`."""

    @property
    def is_last_resort(self) -> bool:
        """A model's captions, or the subtitles of only the foreign lines."""
        return max(self.marks, default=0) >= _MARKS.index("reelcap")


def sidecar_of(path: Path, name: str, is_video: Callable[[str], bool]) -> Sidecar:
    """`name` is the file's without its extension. Its last parts are taken off until a video's is left."""
    parts, language, marks = name.split("."), "", list[int]()
    while path.suffix.lower() != ".txt" and len(parts) > 1 and not is_video(".".join(parts)):
        last, follows_language = parts[-1].lower(), len(parts) > 2 and language_code(parts[-2])
        if last in _MARKS and (last != "hi" or follows_language):
            marks.append(_MARKS.index(last))
        elif not language and (code := language_code(last)):
            if len(last) == 3 and code not in _COMMON.values() and not is_video(".".join(parts[:-1])):
                break  # cat.run.srt is hardly in Rundi
            language = code
        else:
            break
        parts.pop()
    return Sidecar(path, ".".join(parts), language, tuple(marks))


def language_code(tag: str) -> str:
    """`en` for en, eng, en_US and English; else empty. Rare languages, which most three letters name, do not count."""
    import langcodes

    if tag.lower() in _COMMON:
        return _COMMON[tag.lower()]
    if not (match := _CODE.fullmatch(tag)) or not langcodes.tag_is_valid(match[1]):
        return ""
    code = langcodes.Language.get(match[1]).language or "und"
    return code if len(code) == 2 or code in ("und", "fil", "yue", "cmn") else ""


def in_one_language(sidecars: Sequence[Sidecar], asked: str) -> tuple[list[Sidecar], list[str]]:
    """Those in the language that is `asked` for, or else in the commonest, with those that name none; and a note."""
    videos = Counter(language for _, language in {(one.video, one.language) for one in sidecars if one.language})
    found = sorted(videos, key=lambda language: (-videos[language], language != ENGLISH, language))
    wanted = language_code(asked) or asked or next(iter(found), "")
    if not (kept := [one for one in sidecars if one.language in ("", wanted)]) and sidecars:
        raise InputError(f"data.language is {asked!r}, and the subtitles are in {some(found, 20)}. Name one of those.")
    if variant := [one for one in kept if _variant(asked) in _variant(one.path.name)] * ("-" in _variant(asked)):
        kept = [one for one in kept if not one.language] + variant  # zh-Hant, and not zh-Hans
    if not (others := [language for language in found if language != wanted]):
        return kept, []
    taken = f"The subtitles in {wanted} are read, and not those in {some(others, 20)}."
    taken += " Files that name no language are taken to be in it." * any(not one.language for one in kept)
    return kept, [taken + f" To choose another language, add --set data.language={others[0]}." * (not asked)]


def _variant(name: str) -> str:
    return f".{name}.".lower().replace("_", "-")
