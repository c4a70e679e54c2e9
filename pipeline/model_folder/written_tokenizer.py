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

TOKENS = "tokens.json"
VERSION = 1


class Token(NamedTuple):
    """What one id stands for."""

    kind: str
    """`special`, `word`, `mark` or `closer`."""
    text: str
    """A word's spelling, the gap for which a mark stands, or a closer's punctuation."""
    case: str = ""
    """For a mark, the case of the next word. For a closer, the case of the caption's first word."""


_SPECIAL = [Token("special", name) for name in SPECIAL]
_UNKNOWN = _SPECIAL[SPECIAL.index("<UNKNOWN>")]


class WrittenTokenizer(Tokenizer):
    def __init__(self, tokens: Iterable[Token], never_last: Sequence[str] = ()) -> None:
        self.tokens = list(dict.fromkeys(tokens))
        self._ids = {token: token_id for token_id, token in enumerate(self.tokens)}
        # By a word in lower case, its usual spelling, which is the first of its spellings among the tokens.
        self._usual = {token.text.lower(): token.text for token in reversed(self.tokens) if token.kind == "word"}
        self._never_last = list(never_last)
        self.never_last = [self._ids[Token("word", self._usual[word])] for word in never_last]
        pad, start, end, unknown = (self._ids[token] for token in _SPECIAL)
        marks = tuple(token_id for token, token_id in self._ids.items() if token.kind == "mark")
        closers = tuple(token_id for token, token_id in self._ids.items() if token.kind == "closer")
        self.special = SpecialIds(start=start, end=end, pad=pad, unwritten=(unknown,), marks=marks, closers=closers)

    @classmethod
    def learn(cls, captions: Sequence[str], min_count: int, earlier: Self | None, pretrained: Path | None) -> Self:
        """A tokenizer of these captions, in which the tokens of an `earlier` one keep their ids.

        `min_count` is for words, in whatever case. Punctuation is kept however rare it is.
        """
        split = list(map(split_written, captions))
        common = Vocabulary.build(([word.lower() for word in words] for words, _ in split), min_count, first=())
        if not common.words and not earlier:
            raise InputError(f"No word comes {min_count} times in the training captions. Lower words.min_count.")
        spellings = usual_spellings(split)
        tokens = list(earlier.tokens if earlier else _SPECIAL)
        earlier_spellings = earlier._usual if earlier else {}
        for word in dict.fromkeys([*common.words, *earlier_spellings]):
            usual = earlier_spellings.get(word) or spellings[word][0]
            # A spelling that no change of case makes of the usual one needs a token of its own.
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
        """The text of these ids, with the gaps and the case that their marks and their closer give it."""
        tokens = [self.tokens[token_id] for token_id in ids]
        closer = tokens.pop() if tokens and tokens[-1].kind == "closer" else Token("closer", "")
        parts = []
        previous_word = None
        mark = None  # the one before the next word, if there is one
        for token in tokens:
            if token.kind in ("mark", "closer"):
                mark = token
                continue
            case = mark.case if mark else ""
            if previous_word is None:
                case = closer.case
            gap = mark.text if mark else usual_gap(previous_word, token.text)
            parts += [gap, CASES[case](token.text)]
            previous_word = token.text
            mark = None
        return "".join([*parts, closer.text])

    def labels(self, ids: Sequence[int]) -> list[str]:
        """What an explanation shows for each id: its text, or a sign if it stands only for a case or a gap."""
        tokens = [self.tokens[token_id] for token_id in ids]
        return [token.text.strip() or ("Aa" if token.case else "␣") for token in tokens]

    def _tokens_of(self, words: list[str], gaps: list[str]) -> Iterator[Token]:
        """The tokens of a caption's words. `gaps` holds what stands before each word, then what ends the caption."""
        first_case = ""
        previous_word = None
        for word, gap in zip(words, gaps, strict=False):
            token, case = self._token_and_case(word)
            spelling = word if token == _UNKNOWN else token.text
            if previous_word is None:
                # Names too count as capitalised here, so that the closer does not depend on the first word.
                first_case = "capital" if not case and CASES["capital"](word) == word else case
                case = ""
            if case or gap != usual_gap(previous_word, spelling):
                yield Token("mark", gap, case)
            yield token
            previous_word = spelling
        if first_case or gaps[-1]:
            yield Token("closer", gaps[-1], first_case)

    def _token_and_case(self, word: str) -> tuple[Token, str]:
        """A word's token, and the case that turns the token's spelling into the word's; empty if they are the same."""
        if Token("word", word) in self._ids:
            return Token("word", word), ""
        usual = self._usual.get(word.lower())
        case = case_of(word, usual) if usual else None
        if usual and case is not None:
            return Token("word", usual), case
        return _UNKNOWN, ""
