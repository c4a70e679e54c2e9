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


class CaptionSidecar(NamedTuple):
    """A file of one video's captions, and what its name says of them."""

    path: Path
    video: str
    language: str = ""
    marks: tuple[int, ...] = ()
    """The positions in `_MARKS` of the marks in its name."""

    @property
    def is_last_resort(self) -> bool:
        """Whether it holds a model's captions, or the subtitles of only the foreign lines."""
        return max(self.marks, default=0) >= _MARKS.index("reelcap")


def sidecar_of(path: Path, name: str, is_video: Callable[[str], bool]) -> CaptionSidecar:
    """Read the video, language and marks from `name`, which is the file's name without its extension.

    The last parts of a subtitle file's name are taken off until a video's name is left.
    """
    if path.suffix.lower() == ".txt":
        return CaptionSidecar(path, name)
    parts = name.split(".")
    language = ""
    marks = []
    while len(parts) > 1 and not is_video(".".join(parts)):
        last = parts[-1].lower()
        follows_language = len(parts) > 2 and language_code(parts[-2])
        if last in _MARKS and (last != "hi" or follows_language):
            marks.append(_MARKS.index(last))
        elif not language and (code := language_code(last)):
            if len(last) == 3 and code not in _COMMON.values() and not is_video(".".join(parts[:-1])):
                break  # cat.run.srt is hardly in Rundi
            language = code
        else:
            break
        parts.pop()
    return CaptionSidecar(path, ".".join(parts), language, tuple(marks))


def language_code(tag: str) -> str:
    """The code of the language that a tag names, such as `en` for en, eng, en_US and English; else empty.

    Rare languages, which most sets of three letters name, do not count.
    """
    import langcodes

    if tag.lower() in _COMMON:
        return _COMMON[tag.lower()]
    if not (match := _CODE.fullmatch(tag)) or not langcodes.tag_is_valid(match[1]):
        return ""
    code = langcodes.Language.get(match[1]).language or "und"
    return code if len(code) == 2 or code in ("und", "fil", "yue", "cmn") else ""


def in_one_language(sidecars: Sequence[CaptionSidecar], asked: str) -> tuple[list[CaptionSidecar], list[str]]:
    """The files that name no language or the one `asked` for, by default the commonest; and a note on the others."""
    languages = _languages_of(sidecars)
    commonest = languages[0] if languages else ""
    wanted = language_code(asked) or asked or commonest
    kept = [sidecar for sidecar in sidecars if sidecar.language in ("", wanted)]
    if sidecars and not kept:
        raise InputError(
            f"data.language is {asked!r}, and the subtitles are in {some(languages, 20)}. Name one of those."
        )
    unlabelled = [sidecar for sidecar in kept if not sidecar.language]
    if "-" in _between_dots(asked):  # zh-Hant is asked for, and not zh-Hans
        of_variant = [sidecar for sidecar in kept if _between_dots(asked) in _between_dots(sidecar.path.name)]
        if of_variant:
            kept = unlabelled + of_variant

    others = [language for language in languages if language != wanted]
    if not others:
        return kept, []
    note = f"The subtitles in {wanted} are read, and not those in {some(others, 20)}."
    if unlabelled:
        note += " Files that name no language are taken to be in it."
    if not asked:
        note += f" To choose another language, add --set data.language={others[0]}."
    return kept, [note]


def _languages_of(sidecars: Sequence[CaptionSidecar]) -> list[str]:
    """The languages that the files name, beginning with the one that most videos have. English wins a tie."""
    pairs = {(sidecar.video, sidecar.language) for sidecar in sidecars if sidecar.language}
    videos = Counter(language for _, language in pairs)
    return sorted(videos, key=lambda language: (-videos[language], language != ENGLISH, language))


def _between_dots(name: str) -> str:
    """`zh_Hant` as `.zh-hant.`, so that a tag is found only as a whole part of a file's name."""
    return f".{name}.".lower().replace("_", "-")
