"""Counting the words of millions of captions, by splitting each different run of characters only once."""

from collections.abc import Iterable

from data.text.words import scored_words


class WordCounter(dict[str, int]):
    """From a run without spaces to its number of words."""

    def __init__(self) -> None:
        self.words: set[str] = set()

    def __missing__(self, run: str) -> int:
        words = scored_words(run)
        self.words.update(words)
        self[run] = len(words)
        return len(words)

    def lengths(self, captions: Iterable[str]) -> list[int]:
        count = self.__getitem__
        return [sum(map(count, caption.split())) for caption in captions]
