"""The tokenizer that gives text back as it was written.

A word has one id whatever its case. Where the gap before a word or its case is not the usual one, a mark before it
says so. The capital that begins a caption and the punctuation that ends it are one closing id, so "a dog runs" and
"A dog runs." differ only there.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from reelcap.data.atomic import write_json
from reelcap.data.checksums import read_record
from reelcap.data.errors import InputError
from reelcap.data.text.vocabulary import SPECIAL, Vocabulary
from reelcap.data.text.written import CASES, case_of, split_written, usual_gap, usual_spellings
from reelcap.models.tokenizer import SpecialIds, Tokenizer

TOKENS, VERSION = "tokens.json", 1


class Token(NamedTuple):
    kind: str
    """`special`, `word`, `mark` or `closer`."""
    text: str
    case: str = ""
    """A mark's is that of the next word, a closer's that of the first."""


_SPECIAL = [Token("special", name) for name in SPECIAL]
_UNKNOWN = _SPECIAL[SPECIAL.index("<UNKNOWN>")]


class WrittenTokenizer(Tokenizer):
    def __init__(self, tokens: Iterable[Token], never_last: Sequence[str] = ()) -> None:
        self.tokens = list(dict.fromkeys(tokens))
        self._ids = {token: one for one, token in enumerate(self.tokens)}
        self._usual = {token.text.lower(): token.text for token in reversed(self.tokens) if token.kind == "word"}
        self._never_last = list(never_last)
        self.never_last = [self._ids[Token("word", self._usual[word])] for word in never_last]
        pad, start, end, unknown = map(self._ids.__getitem__, _SPECIAL)
        marks, closers = (tuple(one for token, one in self._ids.items() if token.kind == k) for k in ("mark", "closer"))
        self.special = SpecialIds(start=start, end=end, pad=pad, unwritten=(unknown,), marks=marks, closers=closers)

    @classmethod
    def learn(cls, captions: Sequence[str], min_count: int, earlier: Self | None, pretrained: Path | None) -> Self:
        """`min_count` is for words, in whatever case. Punctuation is kept however rare it is."""
        split = list(map(split_written, captions))
        common = Vocabulary.build(([word.lower() for word in words] for words, _ in split), min_count, first=())
        if not common.words and not earlier:
            raise InputError(f"No word comes {min_count} times in the training captions. Lower words.min_count.")
        spellings = usual_spellings(split)
        tokens = list(earlier.tokens if earlier else _SPECIAL)
        for word in dict.fromkeys([*common.words, *(earlier._usual if earlier else ())]):
            usual = (earlier and earlier._usual.get(word)) or spellings[word][0]
            irregular = [spelling for spelling in spellings.get(word, ()) if case_of(spelling, usual) is None]
            tokens += [Token("word", spelling) for spelling in (usual, *irregular)]
        words_only = cls(tokens)
        used = {token for words, gaps in split for token in words_only._tokens_of(words, gaps)}
        return cls([*tokens, *sorted(used)], common.never_last)

    @classmethod
    def load(cls, folder: Path, pretrained: Path | None) -> Self:
        saved = read_record(folder / TOKENS, VERSION)
        return cls((Token(*token) for token in saved["tokens"]), saved["never_last"])

    def save(self, folder: Path) -> None:
        write_json(folder / TOKENS, {"version": VERSION, "tokens": self.tokens, "never_last": self._never_last})

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(token, self._ids[_UNKNOWN]) for token in self._tokens_of(*split_written(text))]

    def decode(self, ids: Sequence[int]) -> str:
        tokens = [self.tokens[one] for one in ids]
        closer = tokens.pop() if tokens and tokens[-1].kind == "closer" else Token("closer", "")
        parts, before, mark = [], None, None
        for token in tokens:
            if token.kind in ("mark", "closer"):
                mark = token
                continue
            case = closer.case if before is None else mark.case if mark else ""
            parts += [mark.text if mark else usual_gap(before, token.text), CASES[case](token.text)]
            before, mark = token.text, None
        return "".join([*parts, closer.text])

    def labels(self, ids: Sequence[int]) -> list[str]:
        return [self.tokens[one].text.strip() or ("Aa" if self.tokens[one].case else "␣") for one in ids]

    def _tokens_of(self, words: list[str], gaps: list[str]) -> Iterator[Token]:
        opening, before = "", None
        for word, gap in zip(words, gaps, strict=False):
            token, case = self._word(word)
            spelling = word if token == _UNKNOWN else token.text
            if before is None:
                # Names too count as capitalised here, so that the closer does not depend on the first word.
                opening, case = "capital" if not case and CASES["capital"](word) == word else case, ""
            if case or gap != usual_gap(before, spelling):
                yield Token("mark", gap, case)
            yield token
            before = spelling
        if opening or gaps[-1]:
            yield Token("closer", gaps[-1], opening)

    def _word(self, word: str) -> tuple[Token, str]:
        if (token := Token("word", word)) in self._ids:
            return token, ""
        if (usual := self._usual.get(word.lower())) and (case := case_of(word, usual)) is not None:
            return Token("word", usual), case
        return _UNKNOWN, ""
